#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "common/time.h"
#include "daemon/collect/options.h"
#include "daemon/model/health.h"
#include "daemon/model/window.h"

namespace kheat {

class Tracer;

// Samples the machine, and turns the samples into named windows on a thread of its own. Every
// method may be called from any thread, and all but report() return at once. Several collectors can
// run side by side.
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
  // `end` is no earlier than this call. Cuts are at least 50 ms apart, and one waits for up to half
  // a second while the window before it waits for symbols.
  void cut();

  // Takes effect from the next window, without a gap.
  void set_frequency(std::uint32_t frequency);

  // Adds the tracer's tables to every window from now on.
  void add(std::shared_ptr<Tracer> tracer);

  // The sampler's map of the processes that are recorded (bpf/common/scope.bpf.h), for a tracer to
  // share. Nothing when all are.
  std::optional<int> scope_map() const;

  // When the last window was finished.
  MonoTime last_progress() const;

  std::vector<LoadedImage> loaded_images() const;
  // Of all that has left loaded_images() but is in no window yet, and of a little more.
  std::vector<Event> latest_unloads() const;
  // As of the last window or later. It waits up to 0.2 s for the collector's thread, and then gives
  // the last report.
  void report(Health& health) const;

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace kheat
