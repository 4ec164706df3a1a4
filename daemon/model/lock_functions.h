#pragma once

#include <string_view>

#include "daemon/model/catalog.h"

namespace kheat {

// Who asked for a lock, in the stack of a wait for it.
struct LockTaker {
  StackId caller = kNone;  // the stack without the lock's own functions, unless those are all
  std::string_view lock;   // set if one of those serves only one lock
};

LockTaker taker_of_lock(const Catalog& catalog, StackId stack);

}  // namespace kheat
