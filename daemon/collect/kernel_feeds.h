#pragma once

#include <future>
#include <optional>
#include <utility>

#include "daemon/collect/command_cpus.h"
#include "daemon/collect/options.h"
#include "daemon/collect/user_stacks.h"
#include "daemon/kernel/perf/process_tree.h"
#include "daemon/kernel/perf/side_band.h"
#include "daemon/kernel/sampling/sampler.h"
#include "daemon/kernel/sampling/thread_renames.h"
#include "daemon/symbols/kernel/kernel_code.h"

namespace kheat {

// Everything in the kernel that the collector listens to, and the code maps that it keeps up to
// date. At the start it subscribes to changes before it lists what exists, so that no change is
// missed, and it begins to sample last. Collector thread only.
class KernelFeeds {
 public:
  // Returns once sampling has begun. Throws Error.
  explicit KernelFeeds(const CollectorOptions& options);

  // Applies all that the side band has reported. True if its rings are filling fast.
  bool follow_side_band();

  // Events after this time may have been dropped on their way to the code maps.
  void events_lost(MonoTime since);

  // All that was sampled since the last call.
  RawWindow drain();

  // After drain(): fills in how the window was sampled.
  void describe_sampling(Window& window) const;
  std::vector<unsigned> left_out() const { return events_.left_out_lately(); }
  std::string_view last_stat() const { return sampler_->last_stat(); }

  // Samples these CPUs and, with --pid, any isolated one that its processes run on. Those that this
  // adds start at once. True if it drops one, which follow_machine() then stops.
  bool choose_cpus(CpuChoice cpus);
  // When to call that again, even with the same choice.
  MonoTime choice_due() const { return follows_command() ? command_cpus_.due() : kForever; }

  // After drain(): follows CPUs that came or went and a change of event or frequency, adds their
  // events, and then follows the side band.
  void follow_machine(std::uint32_t wanted_frequency, std::vector<Event>& events);

  // After any drain(): moves to these rates, or with nothing to the fixed frequency.
  void follow_rates(std::optional<CpuRates> rates) { sampler_->follow_rates(std::move(rates)); }
  // Whether a tracer may be hiding samples from the BPF sampler: see ring_fallback.h.
  bool suspects_tracer() const { return fallback_.has_rings(); }
  Nanos bpf_time() const { return program_.own_time(); }

  // After follow_machine(): see thread_renames.h.
  void correct_thread_names(RawWindow& window);

  // The longest that the tables can be left without running full.
  Nanos longest_between_drains() const;

  int side_band_fd() const { return side_band_.fd(); }
  BpfMaps sampler_maps() const { return program_.maps(); }
  KernelCode& kernel() { return kernel_; }
  const KernelCode& kernel() const { return kernel_; }
  UserStacks& user() { return user_; }
  MonoTime started() const { return started_; }

  void report(Health& health) const;

 private:
  void limit_to_tree(std::uint32_t pid);
  bool follows_command() const { return tree_ && !cpus_listed_ && has_isolated_cpus_; }
  void note(const std::vector<CpuChange>& changes, MonoTime checked);
  void note_setting(const FeatureState& state, const std::string& when_on);

  PerfCalls calls_;
  SamplingEvents events_;
  SideBand side_band_;
  // Read on another thread while the BPF programs load: each takes about a tenth of a second.
  std::future<Kallsyms> kallsyms_;
  std::uint32_t samples_per_drain_;
  SamplerProgram program_;
  KernelCode kernel_;
  UserStacks user_;
  std::optional<ProcessTree> tree_;
  RingFallback fallback_{calls_, events_};
  FeatureState fallback_health_;
  ThreadRenames renames_;
  std::optional<Sampler> sampler_;
  bool cpus_listed_;
  bool has_isolated_cpus_;
  CommandCpus command_cpus_;
  std::vector<Event> machine_events_;  // for the next window to close
  MonoTime started_{};
  MonoTime cpus_checked_{};
};

}  // namespace kheat
