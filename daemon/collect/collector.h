#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "common/time.h"
#include "daemon/collect/options.h"
#include "daemon/kernel/bpf/bpf_maps.h"
#include "daemon/model/health.h"
#include "daemon/model/rate_need.h"
#include "daemon/model/window.h"

namespace kheat {

class Tracer;
struct AutoRateState;

// Samples the machine, and turns the samples into windows whose frames have names.
//
// The kernel gives only addresses, and the code at an address changes as modules, BPF programs and
// processes come and go. So samples must be named soon, and the kernel's tables must be drained
// before they fill, however slow a query or a user's file is. The collector therefore has a thread
// of its own, at raised priority. That thread follows the kernel's reports of new code, drains the
// tables, closes each window, waits up to half a second for the helper to read user symbols, names
// the window, and hands it to the sink. A failure costs one window, and sampling goes on.
//
// The daemon owns one collector for as long as it samples, and several can run side by side. Each
// owns its perf events, its BPF programs and its helper process. Every method may be called from
// any thread, and all but report() return at once. A window costs a system call for each CPU, and a
// few hash lookups for each frame of each distinct stack.
class Collector {
 public:
  // Called on the collector's thread with each window, in order. It must not block.
  using Sink = std::function<void(Window)>;

  // Returns once sampling has begun. Throws Error, with cause and fix, if it cannot.
  Collector(const CollectorOptions& options, Sink sink);
  // Hands the last window to the sink first.
  ~Collector();
  Collector(const Collector&) = delete;
  Collector& operator=(const Collector&) = delete;

  // Ends the current window, so that an answer can start or stop at this moment. That window's
  // `end` is no earlier than this call. Cuts are at least 50 ms apart. A cut is delayed by up to
  // half a second while the previous window waits for symbols.
  void cut();

  // Takes effect from the next window, without a gap.
  void set_frequency(std::uint32_t frequency, bool auto_rate = false);

  // These three act only with frequency = "auto". The rate rises at once.
  // The result may be called from any thread, and may outlive the collector.
  std::function<void(RateNeed)> rate_raiser() const;
  // Keeps the full rate for as long as the result lives, and a few seconds more.
  std::shared_ptr<const void> hold_full_rate();
  // As of the last window or change. Null while the frequency is fixed.
  std::shared_ptr<const AutoRateState> auto_rate() const;

  // A CPU that these two add is sampled before any later cut. One that they drop is sampled until
  // the window ends, which is then cut short.
  void set_cpus(CpuChoice cpus);
  // Samples these CPUs too, for as long as the result lives. It may outlive the collector.
  std::shared_ptr<const void> hold_cpus(std::set<unsigned> cpus);

  // Adds the tracer's tables to every window from now on.
  void add(std::shared_ptr<Tracer> tracer);
  void remove(const std::shared_ptr<Tracer>& tracer);
  // The online CPUs that are not sampled, as of the last window, less those that are held now.
  std::vector<unsigned> left_out_cpus() const;

  // The sampler's map of the processes that are recorded (bpf/common/scope.bpf.h), for a tracer to
  // share. Nothing when all are.
  std::optional<int> scope_map() const;
  // All the sampler's maps, for a tracer that runs its walker of user stacks.
  BpfMaps sampler_maps() const;

  // When the last window was finished.
  MonoTime last_progress() const;
  // How long the BPF sampler has run, as of the last window.
  Nanos bpf_time() const;

  std::vector<LoadedImage> loaded_images() const;
  // The unload events of the images that have left loaded_images() but are not in a finished window
  // yet. It may also repeat some events of the last finished window.
  std::vector<Event> latest_unloads() const;
  // Adds the collector's health, as of the last window or later. It waits up to 0.2 s for the
  // collector's thread, and after that gives the previous report.
  void report(Health& health) const;

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace kheat
