#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "common/time.h"
#include "daemon/collect/options.h"
#include "daemon/kernel/bpf/bpf_maps.h"
#include "daemon/kernel/perf/process_events.h"
#include "daemon/kernel/sampling/raw_samples.h"
#include "daemon/model/bounds.h"
#include "daemon/model/catalog_builder.h"
#include "daemon/model/health.h"

namespace kheat {

// Names user stacks, and keeps the BPF walker supplied with what it needs. Collector thread only.
// No method blocks: whatever touches another process or its files happens in the helper process.
class UserStacks {
 public:
  // Sizes the walker's maps, before the sampler is loaded.
  static void configure(const UserStackOptions& options, const BpfMaps& maps);

  // Without maps, as in tests, it only names. `load_walkers` is called once a runtime is in sight:
  // see SamplerProgram::load_runtime_walkers().
  UserStacks(const UserStackOptions& options, std::optional<BpfMaps> maps,
             std::function<void()> load_walkers = {});
  ~UserStacks();

  // Side-band events in time order, within 10 ms of happening (100 ms under churn).
  void apply(std::span<const ProcessEvent> events);
  // Events between these times may be missing.
  void events_lost(MonoTime from, MonoTime to);

  // Call work() when this descriptor, which never changes, is readable.
  int fd() const;
  void work(MonoTime now);

  // Asks for whatever name() will need for this stack. All events up to its time have been applied.
  void prepare(const RawStack& stack);
  // Whether everything asked for has come, or is known to be slow. The collector waits for this
  // for half a second at most.
  bool ready() const;

  struct Named {
    // Under a [truncated] root if the walk did not reach a real one. kNone if there are no frames.
    StackId stack = kNone;
    std::optional<Bound> cut_by;
    std::optional<Bound> unnamed_by;
    std::optional<Bound> unmapped_by;  // the runtime that could have written a perf map
  };

  // The stack's user frames. `samples` is what the stack counts for in the health counters.
  Named name(const RawStack& stack, std::uint64_t samples, CatalogBuilder& catalog);
  // A window is named: its catalog is finished, and no stack older than `end` follows.
  void window_done(MonoTime end);

  void report(Health& health) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kheat
