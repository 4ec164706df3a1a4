#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "daemon/helper/protocol/messages.h"

// The names that a JIT compiler gives its code.
namespace kheat::user {

// Lines of "START SIZE name", in hex. Others are skipped.
std::vector<PerfMapEntry> parse_perf_map(std::string_view lines);

// Reads on from the cursor, or from the start if the bytes before the cursor have changed. A line
// that is still being written waits for the next read. Throws Error.
PerfMapRead read_perf_map_piece(int file, const PerfMapCursor& cursor);

}  // namespace kheat::user
