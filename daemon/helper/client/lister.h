#pragma once

#include <functional>

#include "daemon/model/listing.h"
#include "daemon/model/locating.h"

namespace kheat::code {

// Has functions disassembled by a helper process of its own, which starts on first use and reads
// only files that `caller` may. Neither Capstone nor a debug file enters the daemon's memory.
//
// A call blocks for some tens of milliseconds, and at worst for 40 s, or until `cancelled`, which
// may be empty, returns true. If it fails, the listing has no instructions and its note says why.
// One thread.
ListFunction lister_for(const Caller& caller, std::function<bool()> cancelled);

// The same for looking places up in debug information.
LocateFunction locator_for(const Caller& caller, std::function<bool()> cancelled);

}  // namespace kheat::code
