#pragma once

#include <string>
#include <vector>

#include "client/cli/command.h"

// The text of --help, 80 columns wide.
namespace kheat {

std::string general_help(const std::vector<Command>& commands);

// `commands` supplies its sub-commands.
std::string command_help(const Command& command, const std::vector<Command>& commands);

}  // namespace kheat
