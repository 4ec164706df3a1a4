#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "daemon/helper/protocol/messages.h"

// What a process says about its own code: /proc/PID/maps, and a JIT compiler's perf map.
namespace kheat::user {

// Nothing unless the line is an executable mapping.
std::optional<ListedMapping> parse_maps_line(std::string_view line);

// These throw Error, and can block.
MapsRead read_maps(const ReadMaps& request);
PerfMapRead read_perf_map(const ReadPerfMap& request);

// Cuts a listing to a number of mappings and of bytes, in order of address. Files come first, and
// the largest of them, so that no heap of small mappings crowds out a library. True if it left any
// out.
bool keep_largest_mappings(std::vector<ListedMapping>& mappings, std::size_t most,
                           std::size_t most_bytes);

}  // namespace kheat::user
