#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/unique_fd.h"
#include "daemon/helper/parse/sandboxed.h"

namespace kheat::user {

struct DebugFile {
  std::string path;
  UniqueFd file;
  bool by_link = false;  // rather than by build-id
};

// "/.build-id/ab/cdef.debug", to follow a folder of debug files. Empty if it is no build-id.
std::string build_id_path(const std::string& build_id);

// Where a debug file of the file at `path` would be, the likeliest first.
std::vector<std::string> debug_file_paths(const std::string& path, const DebugClues& clues);

// Opens the debug files that exist, in the process's root and then, by build-id, in the daemon's.
// None is verified.
std::vector<DebugFile> open_debug_files(int root, const std::string& path, const DebugClues& clues);

struct DebugChoice {
  UniqueFd file;  // none if no candidate fits
  std::uint64_t digest = 0;
  std::string refusal;  // why the last candidate did not fit
};

DebugChoice choose_debug_file(std::vector<DebugFile> candidates, const DebugClues& clues);

// Asks each debuginfod server in turn, without privilege. Throws Error if none has the file.
UniqueFd fetch_debug_file(const std::vector<std::string>& urls, const std::string& build_id);

}  // namespace kheat::user
