#pragma once

#include <set>
#include <string>
#include <vector>

#include "common/error.h"
#include "daemon/query/engine/query_input.h"
#include "kheat/v1/common.pb.h"

// Which measure a request is about.
namespace kheat {

// The measure that a filter asks for: one that this release knows, one that the range has a table
// of, or an event. A plain event's name also finds "cycles:ppp" and "cpu_core/cycles/". Throws
// UsageError if there is none, or if several fit.
Measure measure_of(const QueryInput& input, const v1::Filter& filter);

// The filter itself, and then one for each of its other events, which has that event first.
std::vector<v1::Filter> filters_by_event(const v1::Filter& filter);

// For how much of the window the measure was on.
Nanos time_on(const Measure& measure, const Window& window);

// Whether both were on in the window, and for about as long.
bool are_on_together(const Measure& one, const Measure& other, const Window& window);

// Whether the event is the one with which the window's CPU time was sampled.
bool is_sampling_event(const Measure& measure, const Window& window);

// The events that a range can answer for.
std::set<std::string> events_in(const QueryInput& input);

// For an answer over a range in which what the filter asks for was never on.
Error never_measured(const QueryInput& input, const v1::Filter& filter);

}  // namespace kheat
