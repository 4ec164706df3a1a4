#pragma once

#include <string>

namespace kheat {

// A machine, as uname(2) describes it. All its text is valid UTF-8.
struct Host {
  std::string name;
  std::string kernel;        // its release
  std::string architecture;  // "x86_64"

  bool operator==(const Host&) const = default;
};

// As it is now: its name can change.
Host this_host();

}  // namespace kheat
