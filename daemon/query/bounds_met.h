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

}  // namespace kheat
