#pragma once

#include <cstdint>

#include "daemon/model/bounds.h"
#include "daemon/model/measure.h"

namespace kheat {

namespace v1 {
class Coverage;
}

// Names a bound in an answer. `samples` is how many of the coverage's samples it affected; 0 for a
// bound that counts none.
void add_bound(v1::Coverage& coverage, Bound bound, std::uint64_t samples = 0);

// The same for a bound that no window stores, whose notice has figures of its own. `setting` is
// empty if none lifts it, and `notice` if it hurt too little to matter.
void add_bound(v1::Coverage& coverage, std::string_view name, std::string_view setting,
               std::string notice);

// The bound of a measure whose table had no room for `lost` occurrences, and held `kept`.
void add_table_losses(v1::Coverage& coverage, const Measure& measure, std::uint64_t lost,
                      std::uint64_t kept);

}  // namespace kheat
