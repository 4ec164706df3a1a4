#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/perf_data/format/layout.h"

namespace kheat::perf {

struct RecordedEvent {
  perf_event_attr attr{};
  std::string name;  // as the file spells it; empty if it does not

  bool samples(std::uint64_t field) const { return (attr.sample_type & field) != 0; }
};

// The events of a file. Each lays its records out in its own way, so a record can be read only once
// its id has led to its event.
class EventTable {
 public:
  static constexpr std::size_t kMostEvents = 16384;

  // `ids` is an array of 64-bit words. Throws Malformed.
  void add(std::string_view attr, std::string_view ids);
  void name(std::size_t event, std::string_view name);
  // Tracepoints of old files are named by their numbers.
  void name_tracepoint(std::uint64_t config, std::string_view name);
  void place_on_cpu(std::uint64_t id, std::uint32_t cpu);

  const std::vector<RecordedEvent>& all() const { return events_; }
  std::optional<std::size_t> with_id(std::uint64_t id) const;
  // The CPU that this copy of an event was opened on, or kNoCpu.
  std::uint32_t cpu_of(std::uint64_t id) const;

  // Nothing if it bears an id that the file does not list.
  std::optional<std::size_t> event_of(const Record& record) const;
  // The time in a record of the kernel's. Nothing if its event records none.
  std::optional<std::uint64_t> time_of(const Record& record) const;
  // The thread that was running, for a record that is no sample. 0 if it does not say.
  std::uint32_t thread_of(const Record& record) const;

 private:
  struct Opened {
    std::uint32_t event = 0;
    std::uint32_t cpu = kNoCpu;
  };

  std::vector<RecordedEvent> events_;
  boost::unordered_flat_map<std::uint64_t, Opened> by_id_;
};

}  // namespace kheat::perf
