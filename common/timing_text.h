#pragma once

#include <cstdint>
#include <string>

// How traced times read, in a terminal and in a report alike.
namespace kheat {

// Three digits and a unit: "850 ns", "12.5 us", "1.20 ms", "45.0 s", "2 h 5 min".
std::string millis_text(double milliseconds);

// "Traced for 10 s, which took 12.0 ms of CPU time (0.12% of one CPU). Nothing was lost."
std::string tracing_text(double seconds, double cost_ms, std::uint64_t lost);

}  // namespace kheat
