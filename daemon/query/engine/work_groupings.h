#pragma once

#include <memory>
#include <string_view>

#include "daemon/query/engine/grouping.h"

namespace kheat {

// The groupings by a row's Work: "subsystem" and "syscall". Each divides up kernel time, and needs
// no stack. Null if `by` is neither.
std::unique_ptr<Grouping> make_work_grouping(std::string_view by);

}  // namespace kheat
