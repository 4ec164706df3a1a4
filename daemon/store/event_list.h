#pragma once

#include <cstddef>
#include <vector>

#include "daemon/model/window.h"

namespace kheat {

// Gathers the answer to Archive::events, newest batch first, up to a bound.
class EventList {
 public:
  static constexpr std::size_t kMostEvents = 50'000;

  explicit EventList(TimeRange range) : range_(range) {}

  // Keeps the events that touch the range. Returns false once the list is full.
  bool add_older(std::vector<Event> batch);

  // Oldest first. If it filled up, the first is a notice that says so.
  std::vector<Event> finish();

 private:
  TimeRange range_;
  std::vector<Event> newest_first_;
};

}  // namespace kheat
