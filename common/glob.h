#pragma once

#include <fnmatch.h>

#include <string>
#include <string_view>

namespace kheat {

// A name such as "[unknown]" matches itself, though it reads as a glob.
inline bool glob_matches(const std::string& glob, const std::string& name) {
  return glob == name || fnmatch(glob.c_str(), name.c_str(), 0) == 0;
}

// A glob that matches only this name.
inline std::string literal_glob(std::string_view name) {
  std::string glob;
  for (const char c : name) {
    if (c == '*' || c == '?' || c == '[' || c == '\\') glob += '\\';
    glob += c;
  }
  return glob;
}

}  // namespace kheat
