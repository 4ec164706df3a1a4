#pragma once

#include <optional>
#include <string_view>

#include "daemon/model/kept_code.h"
#include "daemon/model/window.h"

// Kept code as history and recordings hold it. The first byte is the version. In version 1 a number
// is 32 bits, little-endian, and a text is its length as a number and then its bytes:
//
//   text    the code
//   number  how many references follow, each: number `at`, text `name`
//   number  how many lines follow, each: number `offset`, text `file`, number `line`, text `text`
//
// A blob's id is the CRC-64/XZ of all its bytes, or 1 if that is 0.
namespace kheat::code {

Blob to_blob(const KeptCode& code);
// Nothing if it is damaged, or of another version.
std::optional<KeptCode> from_blob(std::string_view content);

}  // namespace kheat::code
