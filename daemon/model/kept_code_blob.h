#pragma once

#include <optional>
#include <string_view>

#include "daemon/model/kept_code.h"
#include "daemon/model/window.h"

// Kept code as history and recordings hold it: see docs/formats.md.
namespace kheat::code {

Blob to_blob(const KeptCode& code);
// Nothing if it is damaged, or of another version.
std::optional<KeptCode> from_blob(std::string_view content);

}  // namespace kheat::code
