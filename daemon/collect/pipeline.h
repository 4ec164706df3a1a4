#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "daemon/collect/auto_rate.h"
#include "daemon/collect/code_capture.h"
#include "daemon/collect/kernel_feeds.h"
#include "daemon/collect/naming/cgroup_names.h"
#include "daemon/collect/tracers/tracer.h"
#include "daemon/collect/window_clock.h"
#include "daemon/kernel/cgroup_throttling.h"
#include "daemon/kernel/host_counters.h"
#include "daemon/kernel/sampling/cpu_speeds.h"

namespace kheat {

// A window's way from the kernel's tables to its names. It is open while it is sampled, closed
// while it waits for user symbols, and then finished. Collector thread only.
class Pipeline {
 public:
  explicit Pipeline(const CollectorOptions& options);

  KernelFeeds& feeds() { return feeds_; }
  const KernelFeeds& feeds() const { return feeds_; }
  const WindowClock& clock() const { return clock_; }

  // When the tables must be emptied, which at high rates is before the window is due.
  MonoTime drain_due() const { return drained_ + feeds_.longest_between_drains(); }
  void drain();

  // Ends the open window, and returns its end. No closed window may be waiting.
  WallTime close(std::uint32_t next_frequency, bool next_is_auto,
                 std::vector<std::shared_ptr<Tracer>> tracers);

  // Null while the frequency is fixed.
  AutoRate* auto_rate() { return auto_rate_ ? &*auto_rate_ : nullptr; }
  // Moves to the rate that a new need asks for, without ending the window.
  void raise_rate();

  // When the closed window is to be finished: at once, unless user symbols or containers'
  // names are on their way. Nothing if there is none.
  std::optional<MonoTime> finish_due();
  Window finish();

  // After an exception: gives up the closed window, and the trust that no event was missed.
  void recover();

  void report(Health& health) const;

 private:
  struct Closed {
    RawWindow raw;
    Window window;
    std::vector<std::shared_ptr<Tracer>> tracers;
    MonoTime deadline{};
  };

  void choose_rates(const RawWindow& ended, SamplingEvent event, bool is_auto);

  bool scoped_;
  std::shared_ptr<const Host> host_;
  KernelFeeds feeds_;
  CgroupNames cgroups_;
  CodeCapture code_;
  CpuSpeeds speeds_;
  HostCounters counters_{""};
  CgroupThrottling throttling_{""};
  WindowClock clock_;
  MonoTime drained_;
  std::optional<AutoRate> auto_rate_;
  Nanos longest_undrained_{};
  std::optional<RawWindow> open_;
  std::optional<Closed> closed_;
  std::uint64_t windows_ = 0;
  std::uint64_t impatient_windows_ = 0;
};

}  // namespace kheat
