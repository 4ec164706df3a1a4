#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "daemon/query/engine/query_input.h"
#include "daemon/query/engine/weight_sum.h"
#include "kheat/v1/common.pb.h"

namespace kheat {

// One box of a flame graph. It reaches from `start` to `start + weight.value`.
struct Flame {
  enum class Kind : std::uint8_t { other, kernel, module, user, script };

  std::string name;
  std::string module;  // empty unless it is code
  Kind kind = Kind::other;
  std::uint32_t level = 0;
  std::int64_t start = 0;
  WeightSum weight;
};

struct Flames {
  v1::Coverage coverage;
  // The root, then depth first. Callees are in the order of their names, so that two graphs of one
  // program look alike. The lightest are left out, and leave their room empty.
  std::vector<Flame> boxes;
};

// `by` is as in StackHeads.
Flames lay_out_flames(v1::Filter filter, const QueryInput& input, std::string_view by);

}  // namespace kheat
