#pragma once

#include <optional>
#include <string>

#include "common/error.h"

namespace kheat {

// A file of tracefs, which need not be mounted. If there is no result, errno says why.
std::optional<std::string> read_tracefs(const std::string& file);

Error tracefs_failure(const std::string& what, const std::string& file, int code);

}  // namespace kheat
