#pragma once

#include <fnmatch.h>

#include <algorithm>
#include <string>
#include <string_view>

namespace kheat {

// A name such as "[unknown]" matches itself, though it reads as a glob.
inline bool glob_matches(const std::string& glob, const std::string& name) {
  return glob == name || fnmatch(glob.c_str(), name.c_str(), 0) == 0;
}

// As a filter reads a list: an empty one lets every name through.
template <typename Globs>
bool passes_globs(const Globs& globs, const std::string& name) {
  return globs.empty() || std::any_of(globs.begin(), globs.end(), [&](const std::string& glob) {
           return glob_matches(glob, name);
         });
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
