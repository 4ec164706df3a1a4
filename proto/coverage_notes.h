#pragma once

#include <cstddef>
#include <string>

// Sentences about an answer's coverage that the client and the exports share.
namespace kheat {

namespace v1 {
class Coverage;
}  // namespace v1

// "99 Hz", or "19 to 299 Hz" where frequency = "auto" changed it.
std::string rate_of_samples(const v1::Coverage& coverage);

// Which CPUs were not sampled, and how to see them. Empty if all were.
std::string left_out_note(const v1::Coverage& coverage);

// "db1, db2 and 5 more": the hosts that the answer draws on. Empty unless there was a choice.
std::string host_names(const v1::Coverage& coverage, std::size_t most);
// "3 hosts, added up: db1, db2 and web1", or "Host db1". Empty unless there was a choice.
std::string hosts_line(const v1::Coverage& coverage);
// If the hosts cover different times: what that means for figures that are rates, or `amounts`.
std::string host_sum_note(const v1::Coverage& coverage, bool amounts);

// Why code that runs with interrupts off is not seen. Empty if it is.
std::string interrupts_off_note(const v1::Coverage& coverage);

// Whether so many samples are missing for want of a counter that the CPUs' load is not known.
bool counter_was_starved(const v1::Coverage& coverage);

}  // namespace kheat
