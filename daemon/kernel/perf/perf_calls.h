#pragma once

#include <linux/perf_event.h>

#include <cstdint>
#include <optional>

#include "common/time.h"

namespace kheat {

// What read() gives for PERF_FORMAT_TOTAL_TIME_ENABLED.
struct PerfCount {
  std::uint64_t value = 0;
  Nanos enabled{};
};
static_assert(sizeof(PerfCount) == 16);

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
  virtual MonoTime now();
};

}  // namespace kheat
