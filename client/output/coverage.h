#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/time.h"

// What goes above and below a table: what the answer covers, and what limits it.
namespace kheat {

namespace v1 {
class Coverage;
}

// "Last 10 s", or "03:00:00 to 03:10:00" for a range that ended a while ago.
std::string describe_range(const v1::Coverage& coverage, WallTime now);

// "Last 10 s, 8 CPUs, 31% busy (100% = one CPU)".
std::string headline(const v1::Coverage& coverage, WallTime now);

// "2,455 samples, none lost."
std::string sample_count(const v1::Coverage& coverage);

// Sentences on whatever makes the numbers less than whole, each with its fix, the gravest first.
std::vector<std::string> notices(const v1::Coverage& coverage, WallTime now);

// "12 more rows: --limit 0 shows all.", with its newline. Empty for none.
std::string omitted_note(std::uint64_t omitted, std::string_view noun = "more row");

// What stands in place of a table without rows.
std::string nothing_matched(const v1::Coverage& coverage);

// The headline, `body`, the sample count and the notices, with blank lines between.
std::string framed(const v1::Coverage& coverage, const std::string& body);

}  // namespace kheat
