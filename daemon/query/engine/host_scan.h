#pragma once

#include "daemon/query/engine/scan.h"

namespace kheat {

// What scan_rows_if_any() does over several hosts. It reads each twice: first without samples, for
// the time that it covers, and then for its rows. It holds one host's block at a time.
v1::Coverage scan_hosts(const QueryInput& input, const v1::Filter& filter, const Needs& needs,
                        RowSink& sink);

}  // namespace kheat
