#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "daemon/symbols/user/child/debug_files.h"

namespace kheat::user {

// What a quick look at a file shows.
struct FileSurvey {
  bool is_elf = false;
  bool has_symtab = false;
  std::uint64_t digest = 0;
  DebugClues clues;
  std::string mismatch;  // why it is not the debug file that was wanted
};

// Looks in the sandbox. With clues, the file is meant to be the debug file that they describe.
// Throws Error.
FileSurvey survey(int file, const DebugClues* wanted = nullptr);

struct DebugChoice {
  UniqueFd file;  // none if no candidate fits
  std::uint64_t digest = 0;
  std::string refusal;  // of the last candidate that did not
};

DebugChoice choose_debug_file(std::vector<DebugFile> candidates, const DebugClues& clues);

}  // namespace kheat::user
