#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/unique_fd.h"

namespace kheat::user {

// What a file says about its separate debug file.
struct DebugClues {
  std::string build_id;
  std::string link_name;
  std::uint32_t link_checksum = 0;
};

struct DebugFile {
  std::string path;
  UniqueFd file;
  bool by_link = false;  // rather than by build-id
};

// Where a debug file of the file at `path` would be, the likeliest first.
std::vector<std::string> debug_file_paths(const std::string& path, const DebugClues& clues);

// Those that exist, in the process's root and then, by build-id, in the daemon's. None is verified.
std::vector<DebugFile> open_debug_files(int root, const std::string& path, const DebugClues& clues);

// Runs in the sandbox. Why these bytes are not the debug file that the clues describe; empty if
// they are. Two build-ids decide, and otherwise the link's checksum.
std::string debug_file_mismatch(std::string_view bytes, const DebugClues& clues);

// Asks each debuginfod server in turn, without privilege. Throws Error if none has the file.
UniqueFd fetch_debug_file(const std::vector<std::string>& urls, const std::string& build_id);

}  // namespace kheat::user
