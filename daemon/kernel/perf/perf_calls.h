#pragma once

#include <linux/perf_event.h>

#include <cstdint>
#include <optional>

#include "common/time.h"

namespace kheat {

inline constexpr std::uint64_t kPerfCountFormat =
    PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;

// What read() gives for kPerfCountFormat.
struct PerfCount {
  std::uint64_t value = 0;
  Nanos enabled{};
  Nanos running{};  // the part of that for which the event had a counter
};
static_assert(sizeof(PerfCount) == 24);

// The system calls on perf events. Tests stand in for a kernel with counters by overriding them.
class PerfCalls {
 public:
  virtual ~PerfCalls() = default;

  // A descriptor for an event on all of one CPU, or -errno.
  virtual int open(const perf_event_attr& attributes, unsigned cpu);
  // Attaches a BPF program and enables the event. 0 or -errno.
  virtual int start(int event, int program);
  // Interrupts the event's CPU, and so returns only once a sample under way there is finished.
  virtual std::optional<PerfCount> read(int event);
  // Unpauses an event that the rate limit has paused, and begins a new period of this length.
  virtual void restart(int event, std::uint64_t period);
  // What the event counts in the calling thread, which stays busy for that long. 0 if it cannot.
  virtual PerfCount count_while_spinning(const perf_event_attr& attributes, Nanos time);
  virtual MonoTime now();
};

}  // namespace kheat
