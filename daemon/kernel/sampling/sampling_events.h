#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/unique_fd.h"
#include "daemon/base/polled_file.h"
#include "daemon/kernel/cpus.h"
#include "daemon/kernel/perf/perf_calls.h"
#include "daemon/kernel/sampling/cpu_choice.h"
#include "daemon/kernel/sampling/cpu_rates.h"
#include "daemon/kernel/sampling/event_choice.h"
#include "daemon/model/health.h"
#include "daemon/model/window.h"

namespace kheat {

// What one CPU's event did since it was last read. Counts are in nanoseconds or cycles.
struct CpuReading {
  unsigned cpu = 0;
  std::uint64_t counted = 0;
  Nanos covered{};
  Nanos running{};  // the part of `covered` for which the event had a counter
  std::uint64_t period = 0;
  double top_speed = 0;         // the most that it counts in a second
  std::uint32_t auto_rate = 0;  // in Hz; 0 if the frequency is fixed
};

struct CpuChange {
  enum class Kind : std::uint8_t {
    offline,
    online,
    sampled,   // it was online, and left out
    left_out,  // it stays online
    reopened,  // its event is a new one, without a gap
  };

  unsigned cpu = 0;
  Kind kind = Kind::offline;
  MonoTime time{};
  // For a CPU that comes online and is sampled: when its samples stopped, or 0 if that is unknown.
  std::optional<MonoTime> unsampled_since;
};

// One sampling perf event on each online CPU that is chosen. The others get no event and no system
// call that would interrupt them.
//
// Every event has a fixed period. A hardware event that asks for a frequency instead turns the tick
// back on for all nohz_full CPUs, and makes samples differ in weight by a factor of thousands.
//
// Collector thread only. `root` is put before each path in /proc and /sys.
class SamplingEvents {
 public:
  // The BPF program for a CPU's event. Throws Error.
  using ProgramFor = std::function<int(unsigned cpu)>;

  // Chooses the event. Throws if none can be opened.
  SamplingEvents(PerfCalls& calls, std::string root, std::uint32_t frequency, bool allow_cycles,
                 CpuChoice cpus = {});

  // Opens the events, with the BPF program attached. Throws if no CPU can be sampled.
  std::vector<CpuChange> start(ProgramFor program_for);

  // One system call per CPU. Afterwards no sample that began before the call is under way.
  std::vector<CpuReading> read();

  // Starts at once on the CPUs that this adds. Those that it drops are sampled until follow_cpus().
  std::vector<CpuChange> choose(CpuChoice cpus);
  bool samples_unchosen_cpu() const;
  // The online CPUs that have been left out at any time since follow_cpus().
  std::vector<unsigned> left_out_lately() const;

  // Call after read(). Closes the events of CPUs that have gone or are no longer chosen, and opens
  // those of CPUs that have come.
  std::vector<CpuChange> follow_cpus();

  // Call after read(). Moves to the wanted frequency, or the highest that the kernel now allows, to
  // the other event if that is due, and to a longer period on a CPU that has proved faster.
  std::vector<CpuChange> follow_settings(std::uint32_t wanted_frequency);

  // Call after read(). Moves each CPU to its rate, or with nothing back to the fixed frequency, and
  // gives the CPUs whose period has changed. The next read() goes on from the last, without a gap.
  std::vector<unsigned> follow_rates(std::optional<CpuRates> rates);

  void give_up_cycles(unsigned cpu, CounterFault fault) { event_.give_up_cycles(cpu, fault); }
  // Ends a pause that the kernel's rate limit has put on a CPU's event.
  void resume(unsigned cpu);

  SamplingEvent event() const { return event_.event(); }
  // The fixed frequency, or the full rate of frequency = "auto".
  std::uint32_t frequency() const { return frequency_; }
  // What busy CPUs are sampled at now, and what one CPU is.
  std::uint32_t highest_rate() const { return rates_ ? allowed(rates_->busy) : frequency_; }
  std::uint32_t rate_of(unsigned cpu) const {
    return rates_ ? allowed(rates_->of(cpu)) : frequency_;
  }
  // Whether the kernel's rate limit is so low that it may pause an event after each sample.
  bool is_throttled() const { return throttled_; }
  // For opening another event like the one that samples this CPU.
  perf_event_attr attributes(unsigned cpu) const;

  FeatureState event_health() const { return event_.health(); }
  FeatureState frequency_health() const;
  void report(Health& health) const;

 private:
  struct OpenEvent {
    UniqueFd fd;
    perf_event_attr attributes{};
    PerfCount last;
    MonoTime last_read{};
    MonoTime died{};
    bool outrun = false;  // its CPU is faster than its period allows for
    std::uint32_t auto_rate = 0;
  };

  bool is_chosen(unsigned cpu) const;
  std::vector<unsigned> first_cpus();
  std::uint32_t allowed_frequency();
  std::uint32_t allowed(std::uint32_t rate) const;
  std::uint32_t auto_rate_of(unsigned cpu) const { return rates_ ? rate_of(cpu) : 0; }
  perf_event_attr wanted_attributes(unsigned cpu);
  void open(unsigned cpu);
  bool change_period(unsigned cpu, OpenEvent& event);
  bool try_to_open(unsigned cpu);
  void leave_out(unsigned cpu);
  void close_departed(const std::vector<unsigned>& online, std::vector<CpuChange>& changes);
  FeatureState left_out_health() const;

  PerfCalls& calls_;
  std::string root_;
  PolledFile online_{root_ + kOnlineCpusPath};
  PolledFile rate_limit_{root_ + "/proc/sys/kernel/perf_event_max_sample_rate"};
  std::vector<unsigned> isolated_;
  CpuChoice chosen_;
  std::uint32_t wanted_;
  std::optional<std::int64_t> first_limit_, limit_;
  bool throttled_ = false;
  std::uint32_t frequency_;
  std::optional<CpuRates> rates_;
  EventChoice event_;
  ProgramFor program_for_;
  std::map<unsigned, OpenEvent> open_;
  std::map<unsigned, std::uint64_t> left_out_;  // each with its incarnation_of_cpu()
  std::set<unsigned> newly_sampled_;
  std::map<unsigned, MonoTime> unsampled_since_;
  std::optional<FeatureState> unopened_;
  std::uint64_t resumptions_ = 0;
};

}  // namespace kheat
