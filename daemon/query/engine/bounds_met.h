#pragma once

#include <cstdint>

#include "daemon/model/bounds.h"

namespace kheat {

namespace v1 {
class Coverage;
}

// Names a bound in an answer. `samples` are those that it hurt, of the ones that the coverage
// already counts; 0 for a bound that counts none.
void add_bound(v1::Coverage& coverage, Bound bound, std::uint64_t samples = 0);

// The same for a bound that no window stores, whose notice has figures of its own. `setting` is
// empty if none lifts it, and `notice` if it hurt too little to matter.
void add_bound(v1::Coverage& coverage, std::string_view name, std::string_view setting,
               std::string notice);

}  // namespace kheat
