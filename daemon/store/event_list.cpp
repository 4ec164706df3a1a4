#include "daemon/store/event_list.h"

#include <algorithm>

#include "daemon/model/time_ranges.h"
#include "daemon/store/format/metadata_codec.h"

namespace kheat {

bool EventList::add_older(std::vector<Event> batch) {
  for (auto event = batch.rbegin(); event != batch.rend(); ++event) {
    if (event->kind <= kLastEventKind && overlap(span_of(*event), range_)) {
      newest_first_.push_back(std::move(*event));
    }
  }
  return newest_first_.size() < kMostEvents;
}

std::vector<Event> EventList::finish() {
  std::vector<Event> events = std::move(newest_first_);
  if (events.size() >= kMostEvents) {
    events.push_back({.time = events.back().time,
                      .name = "earlier events are left out",
                      .details = {{"reason", "there are too many; ask for a shorter range"}}});
  }
  std::reverse(events.begin(), events.end());
  std::stable_sort(events.begin(), events.end(),
                   [](const Event& a, const Event& b) { return a.time < b.time; });
  return events;
}

}  // namespace kheat
