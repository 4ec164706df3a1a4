#include "daemon/service/traces/trace_names.h"

#include "common/event_names.h"
#include "kheat/v1/common.pb.h"

namespace kheat {

void TraceNames::add(const Measure* measure) {
  if (measure != nullptr && !measure->trace.empty()) traces.emplace(measure->trace);
}

void TraceNames::add_measure(const std::string& name) {
  add(measure_named(name));
  if (looks_like_event(name)) add_event(name);
}

void TraceNames::add_event(const std::string& name) { events.insert(usual_event_name(name)); }

TraceNames traces_for(const v1::Filter& filter) {
  TraceNames names;
  names.add_events(filter.events());
  if (names.empty()) names.add_measure(filter.measure());
  return names;
}

}  // namespace kheat
