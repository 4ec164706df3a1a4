#pragma once

#include <string>
#include <vector>

#include "client/cli/command.h"
#include "client/cli/invocation.h"

namespace kheat {

// Reads a command's options and arguments, without the command's own words. A value that has
// choices comes back as the choice is spelt. Throws UsageError.
Arguments parse_options(const Command& command, std::vector<std::string> words);

}  // namespace kheat
