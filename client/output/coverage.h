#pragma once

#include <cstddef>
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

// What an answer shows. A standing limit is mentioned only where it bears on that.
struct Topics {
  bool kernel_code = false;  // kernel functions or modules, with a fair share of the time
  bool tasks = false;        // processes or threads, shown or selected by name
  bool amounts = false;      // samples as they were taken, and not rates
};

// Why the numbers may be incomplete.
struct Caveats {
  std::vector<std::string> losses;  // data that should be there and is not; the gravest first
  std::vector<std::string> limits;  // how the machine or history is; one short line each
};

// "Last 10 s", or "03:00:00 to 03:10:00" for a range that ended a while ago.
std::string describe_range(const v1::Coverage& coverage, WallTime now);

// A line that names the hosts, with its newline. Empty unless there are several to choose from.
std::string hosts_heading(const v1::Coverage& coverage);

// "Last 10 s, 8 CPUs, 31% busy (100% = one CPU)".
std::string headline(const v1::Coverage& coverage, WallTime now);

// What the answer counts: "sample", "wait".
std::string noun_of(const v1::Coverage& coverage);

// A `*_cores` of the answer: "84.2%" for a time, and "1.2k/s" or "3.4MB/s" for anything else.
std::string rate_text(double rate, const v1::Coverage& coverage);
// The same for a measure's unit, which is empty for CPU time.
std::string rate_text(double rate, std::string_view unit);

// A number of events: "2,455" or "1.2 G", or a time for a clock.
std::string event_count_text(std::uint64_t count, std::string_view unit);

// "2,455 samples, none lost."
std::string sample_count(const v1::Coverage& coverage);

// "db1, Linux 6.1.0", as far as that is known.
std::string describe_machine(const v1::Coverage& coverage);

Caveats caveats_of(const v1::Coverage& coverage, WallTime now, Topics topics = {});

// A loss as it is printed: marked, and wrapped on lines of its own.
std::string warning_text(std::string_view loss, std::size_t width = 80);

// "12 more rows: --limit 0 shows all.", with its newline. Empty for none.
std::string omitted_note(std::uint64_t omitted, std::string_view noun = "more row");

// What stands in place of a table without rows.
std::string nothing_matched(const v1::Coverage& coverage);

// The headline, `body`, and below it the losses, the sample count and the limits.
std::string framed(const v1::Coverage& coverage, const std::string& body, Topics topics = {});

}  // namespace kheat
