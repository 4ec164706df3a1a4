#pragma once

#include <cstdint>
#include <string>

namespace kheat {

// The steps of frequency = "auto", from the lowest rate up.
enum class RateLevel : std::uint8_t { calm, full, evidence };

// A reason to sample faster for the next few seconds.
struct RateNeed {
  RateLevel level = RateLevel::calm;
  std::string reason;  // for `kheat status`: "module zfs was loaded"
};

}  // namespace kheat
