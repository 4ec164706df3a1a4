#pragma once

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "common/error.h"
#include "daemon/base/mapped_bytes.h"
#include "tests/fuzz/entry.h"

// Makes the arguments of a parser from one input.
namespace kheat::fuzz {

inline UniqueFd file_with(std::string_view content) {
  UniqueFd file = memory_file();
  write_all(file.get(), content);
  return file;
}

inline std::string path_of(const UniqueFd& file) {
  return "/proc/self/fd/" + std::to_string(file.get());
}

// Removes the first line from the input, and returns it.
inline std::string_view take_line(std::string_view& input) {
  const std::string_view line = input.substr(0, input.find('\n'));
  input.remove_prefix(std::min(input.size(), line.size() + 1));
  return line;
}

// Stands in for "/". The script gives each entry an empty working directory.
inline constexpr const char* kRoot = ".";

inline void write_below_root(const std::string& path, std::string_view content) {
  const std::filesystem::path file = kRoot + path;
  std::filesystem::create_directories(file.parent_path());
  std::ofstream(file) << content;
}

// Runs each parser, also after one has refused the input.
template <typename... Parse>
void try_each(const Parse&... parse) {
  const auto attempt = [](const auto& one) {
    try {
      one();
    } catch (const Error&) {
      return;
    }
  };
  (attempt(parse), ...);
}

}  // namespace kheat::fuzz
