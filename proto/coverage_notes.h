#pragma once

#include <string>

// Sentences about an answer's coverage that the client and the exports share.
namespace kheat {

namespace v1 {
class Coverage;
}  // namespace v1

// Which CPUs were not sampled, and how to see them. Empty if all were.
std::string left_out_note(const v1::Coverage& coverage);

// Why code that runs with interrupts off is not seen. Empty if it is.
std::string interrupts_off_note(const v1::Coverage& coverage);

// Whether so many samples are missing for want of a counter that the CPUs' load is not known.
bool counter_was_starved(const v1::Coverage& coverage);

}  // namespace kheat
