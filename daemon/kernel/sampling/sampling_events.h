#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/unique_fd.h"
#include "daemon/base/polled_file.h"
#include "daemon/kernel/cpus.h"
#include "daemon/kernel/perf/perf_calls.h"
#include "daemon/model/health.h"
#include "daemon/model/window.h"

namespace kheat {

// What one CPU's event did since it was last read.
struct CpuReading {
  unsigned cpu = 0;
  std::uint64_t counted = 0;  // nanoseconds or cycles
  Nanos covered{};
};

struct CpuChange {
  unsigned cpu = 0;
  bool online = false;
  MonoTime time{};
  // For a CPU that returns: when its samples stopped. 0 if it was never sampled.
  MonoTime unsampled_since{};
};

// One sampling perf event on each online CPU: cycles where they are counted, else cpu-clock.
// Collector thread only. `root` is put before each path in /proc and /sys.
class SamplingEvents {
 public:
  // Chooses the event. Throws if none can be opened.
  SamplingEvents(PerfCalls& calls, std::string root, std::uint32_t frequency, bool allow_cycles);

  // Opens the events, with the BPF program attached. Throws if no CPU can be sampled.
  void start(int program);

  // One system call per CPU. Afterwards no sample that began before the call is under way.
  std::vector<CpuReading> read();

  // Call after read(). Closes the events that a CPU's departure has killed, and opens those of
  // CPUs that have come.
  std::vector<CpuChange> follow_hotplug();

  // Call after read(). Moves to the wanted frequency, or the highest that the kernel now allows.
  // True if that is a change.
  bool follow_frequency(std::uint32_t wanted);

  SamplingEvent event() const { return event_; }
  std::uint32_t frequency() const { return frequency_; }
  // Whether a sample's period is the time that it stands for. Not so with cycles, nor where the
  // kernel's rate limit makes it pause cpu-clock after each sample.
  bool periods_are_time() const { return event_ == SamplingEvent::cpu_clock && !throttled_; }
  // For opening another event like those in use.
  perf_event_attr attributes(unsigned cpu) const;

  FeatureState frequency_health() const;
  void report(Health& health) const;

 private:
  struct OpenEvent {
    UniqueFd fd;
    PerfCount last;
    MonoTime last_read{};
    MonoTime died{};
  };

  std::uint32_t allowed_frequency();
  int probe(unsigned cpu);
  int open(unsigned cpu);

  PerfCalls& calls_;
  std::string root_;
  PolledFile online_{root_ + kOnlineCpusPath};
  PolledFile rate_limit_{root_ + "/proc/sys/kernel/perf_event_max_sample_rate"};
  std::uint32_t wanted_;
  bool throttled_ = false;
  std::uint32_t frequency_;
  SamplingEvent event_ = SamplingEvent::cycles;
  std::string why_no_cycles_;
  int program_ = -1;
  std::map<unsigned, OpenEvent> open_;
  std::map<unsigned, MonoTime> unsampled_since_;
  std::optional<FeatureState> unopened_;
};

}  // namespace kheat
