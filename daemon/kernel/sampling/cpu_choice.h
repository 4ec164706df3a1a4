#pragma once

#include <optional>
#include <set>
#include <vector>

namespace kheat {

// Which CPUs to sample. Lists are in rising order.
struct CpuChoice {
  std::optional<std::vector<unsigned>> listed;  // sampling.cpus; if not set, all but the isolated
  std::set<unsigned> named;                     // these too: a rule or a question names them

  bool operator==(const CpuChoice&) const = default;
};

}  // namespace kheat
