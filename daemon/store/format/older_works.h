#pragma once

#include <span>

#include "daemon/model/window.h"

namespace kheat {

// Gives the rows of a block that was stored without works what their stacks still tell: an entry
// and signs, and Subsystem::unknown. The catalog is that of the windows, and grows.
void add_older_works(Catalog& catalog, std::span<Window> windows);

}  // namespace kheat
