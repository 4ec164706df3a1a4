#pragma once

#include "daemon/model/window.h"
#include "daemon/query/source/site_table.h"

namespace kheat {

// The same rows in a catalog of their own. Each frame whose site the table knows has its line, and
// is followed by a frame for each function that is inlined there.
WindowPtr expanded_window(const Window& window, SiteTable& sites);

}  // namespace kheat
