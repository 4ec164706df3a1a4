#pragma once

#include <cstdint>
#include <string>

// Formats the times that tracers measure, the same way for the terminal and for HTML reports.
namespace kheat {

// Three digits and a unit: "850 ns", "12.5 us", "1.20 ms", "45.0 s", "2 h 5 min".
std::string millis_text(double milliseconds);

// "Traced for 10 s, at a cost of 0.12% of one CPU.", with a count of what was lost, if any.
std::string tracing_text(double seconds, double cost_ms, std::uint64_t lost);

}  // namespace kheat
