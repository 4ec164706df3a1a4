#pragma once

#include <string>
#include <vector>

#include "daemon/config/config.h"
#include "daemon/config/setting.h"

namespace kheat {

// A table of the configuration file.
struct ConfigSection {
  std::string name;
  std::vector<std::string> keys;
  void (*read)(const Setting&, Config&);  // throws UsageError
  bool repeats = false;                   // written [[name]]
};

inline constexpr std::uint64_t kMegabyte = 1'000'000;

}  // namespace kheat
