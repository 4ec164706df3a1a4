#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/unique_fd.h"
#include "daemon/base/backoff.h"
#include "daemon/kernel/perf/perf_calls.h"
#include "daemon/model/health.h"
#include "daemon/model/window.h"

namespace kheat {

// What can be wrong with a cycles counter that opens.
enum class CounterFault : std::uint8_t {
  shared,  // other events want more counters than there are, and it runs only for part of the time
  silent,  // it runs on a busy CPU, and gives no samples
};

// Chooses between cycles and cpu-clock, and knows how fast the chosen event can count.
//
// Cycles are used only if every sampled CPU counts them, since rows of different events do not add
// up. They are given up when a counter proves faulty, or when KVM is to hand the PMU to guests.
// Where that may pass, one counter is tried from time to time beside the clock, so that a failed
// trial costs no sample. Collector thread only. `root` is put before each path in /sys.
class EventChoice {
 public:
  // `cpus` is not empty. Throws Error if no event can be opened.
  EventChoice(PerfCalls& calls, std::string root, bool allow_cycles,
              const std::vector<unsigned>& cpus);

  SamplingEvent event() const { return event_; }
  // The event, disabled and without a period.
  perf_event_attr attributes(unsigned cpu) const;

  // The most that the event counts in a second on this CPU.
  double top_speed(unsigned cpu);
  // Takes what a CPU counted over some time. True if that has raised its top speed.
  bool saw_count(unsigned cpu, std::uint64_t count, Nanos time);

  // The next reconsider() changes to cpu-clock.
  void give_up_cycles(unsigned cpu, CounterFault fault);
  // Once a window, with the CPUs that are sampled. True if the event has changed.
  bool reconsider(const std::vector<unsigned>& cpus);

  FeatureState health() const;

 private:
  struct Obstacle {
    std::string reason;
    std::string fix;
    bool may_pass = false;
    unsigned cpu = 0;
  };

  perf_event_attr cycles_on(unsigned cpu) const;
  int probe(const perf_event_attr& attributes, unsigned cpu);
  std::optional<Obstacle> guests_own_pmu() const;
  std::optional<Obstacle> obstacle_to_opening(const std::vector<unsigned>& cpus);
  double measure_clock();
  bool passes_trial(const std::vector<unsigned>& cpus);

  PerfCalls& calls_;
  std::string root_;
  SamplingEvent event_ = SamplingEvent::cycles;
  std::optional<Obstacle> obstacle_;  // to cycles
  std::map<unsigned, double> clocks_;
  std::optional<double> measured_clock_;
  UniqueFd trial_;
  Backoff trial_pause_;
};

}  // namespace kheat
