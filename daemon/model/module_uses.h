#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace kheat {

// A loaded module, and what would notice if it were unloaded.
struct ModuleUses {
  std::string name;
  std::uint64_t size = 0;
  std::uint32_t references = 0;  // besides its holders'
  // At most 100 of each.
  std::vector<std::string> holders, devices, links, mounts;
  std::string doubt;  // why a use could have been missed
};

}  // namespace kheat
