#pragma once

#include <set>
#include <string>

#include "daemon/model/measure.h"

namespace kheat {

namespace v1 {
class Filter;
}

// What a request needs to be on.
struct TraceNames {
  std::set<std::string> traces;  // as trace.always names them
  std::set<std::string> events;  // by their usual names

  bool empty() const { return traces.empty() && events.empty(); }
  // Null for CPU time, or for a measure that is not known.
  void add(const Measure* measure);
  // A known measure or an event, as Filter.measure takes it.
  void add_measure(const std::string& name);
  template <typename Names>
  void add_events(const Names& names) {
    for (const std::string& name : names) add_event(name);
  }

 private:
  void add_event(const std::string& name);
};

TraceNames traces_for(const v1::Filter& filter);

}  // namespace kheat
