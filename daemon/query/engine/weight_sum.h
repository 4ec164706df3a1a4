#pragma once

#include <cstdint>

namespace kheat {

// A Weight without its cycles, for trees, where each node has one or two.
struct WeightSum {
  std::uint64_t samples = 0;
  std::int64_t value = 0;

  bool empty() const { return samples == 0 && value == 0; }
  WeightSum& operator+=(const WeightSum& other) {
    samples += other.samples;
    value += other.value;
    return *this;
  }
};

}  // namespace kheat
