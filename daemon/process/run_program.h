#pragma once

#include <string>
#include <vector>

#include "common/time.h"

namespace kheat {

struct ConfinedProgram {
  std::vector<std::string> arguments;  // the first is its path
  int executable = -1;                 // if set, run this open file, wherever it lies
  std::vector<std::string> environment;
  std::string user;
  std::string input;
  Nanos timeout{};
};

struct ConfinedOutcome {
  int status = -1;      // -1 if it did not exit by itself
  std::string failure;  // empty for status 0; else its last line of output, or what happened
  std::string output;   // the end of it, up to 32 KiB, if the program exited by itself
};

// Runs a program to its end with no shell, no capability, no way to gain one, and none of the
// daemon's descriptors; as `user`, if the daemon is root. It and its process group are killed at
// the timeout, or as soon as `stop` is readable. Blocks. Throws Error if it cannot be started.
ConfinedOutcome run_program(const ConfinedProgram& program, int stop);

}  // namespace kheat
