#pragma once

#include <string>
#include <vector>

#include "client/cli/command.h"

// The man page and the shell completions, made from descriptions of commands. Pure functions.
namespace kheat {

std::string man_page(const std::vector<Command>& commands);

std::string bash_completion(const std::vector<Command>& commands);
std::string zsh_completion(const std::vector<Command>& commands);
std::string fish_completion(const std::vector<Command>& commands);

}  // namespace kheat
