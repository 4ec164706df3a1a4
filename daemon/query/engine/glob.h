#pragma once

#include <fnmatch.h>

#include <string>

namespace kheat {

// A name such as "[unknown]" matches itself, though it reads as a glob.
inline bool glob_matches(const std::string& glob, const std::string& name) {
  return glob == name || fnmatch(glob.c_str(), name.c_str(), 0) == 0;
}

}  // namespace kheat
