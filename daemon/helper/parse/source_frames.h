#pragma once

#include "daemon/model/locating.h"

namespace kheat::code {

// The line and the inlined functions at each of the job's sites. Runs in the sandbox. `file` is the
// image's own file or its debug file, and is known to be of the right build. Throws Error if it has
// no DWARF. It reads each unit that holds a site once.
Locations locate_in_dwarf(int file, const LocatingJob& job);

}  // namespace kheat::code
