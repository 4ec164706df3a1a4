#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace kheat {

// The rates that frequency = "auto" asks for, in Hz.
struct CpuRates {
  std::uint32_t busy = 0;
  std::uint32_t idle = 0;
  std::vector<unsigned> idle_cpus;  // in rising order

  std::uint32_t of(unsigned cpu) const {
    return std::ranges::binary_search(idle_cpus, cpu) ? idle : busy;
  }
};

}  // namespace kheat
