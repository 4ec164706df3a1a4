#pragma once

#include <memory>
#include <string_view>

#include "daemon/query/engine/grouping.h"

namespace kheat {

// The groupings by who ran. Null if `by` is none of them.
std::unique_ptr<Grouping> make_task_grouping(std::string_view by);

}  // namespace kheat
