#pragma once

#include <string>
#include <vector>

#include "client/cli/command.h"
#include "client/cli/invocation.h"

namespace kheat {

struct CommandLine {
  const Command* command = nullptr;  // null if none is named
  Arguments arguments;
  bool help = false;
  bool version = false;
};

// Reads what follows the program's name. Options may come before or after the command's words.
// Throws UsageError.
CommandLine parse_command_line(const std::vector<std::string>& words,
                               const std::vector<Command>& commands);

// The command that the words name, even if they do not parse, if it has its own `fail`. Else null.
const Command* command_with_own_failure(const std::vector<std::string>& words,
                                        const std::vector<Command>& commands);

// Parses and runs it. Returns the exit status.
int run_command_line(const std::vector<std::string>& words);

}  // namespace kheat
