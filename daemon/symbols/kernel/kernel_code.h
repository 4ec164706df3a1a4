#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "daemon/base/backoff.h"
#include "daemon/kernel/bpf/kernel_memory.h"
#include "daemon/kernel/perf/side_band.h"
#include "daemon/symbols/kernel/generated_code.h"
#include "daemon/symbols/kernel/hidden_callers.h"
#include "daemon/symbols/kernel/inventory.h"
#include "daemon/symbols/kernel/kallsyms.h"
#include "daemon/symbols/kernel/kernel_code_map.h"
#include "daemon/symbols/kernel/kernel_names.h"
#include "daemon/symbols/kernel/loaded_modules.h"
#include "daemon/symbols/kernel/owners/kernel_owners.h"

namespace kheat {

struct KernelCodeSetup {
  int control_map = -1;  // the sampler's
  bool use_module_tracepoints = true;
  bool name_loaders = true;  // false if only some processes are recorded
};

// All the kernel's code over time: the core, modules and what it generates. Collector thread
// only, but for reading inventory().
class KernelCode final : public KernelNames {
 public:
  // Starts to watch. What cannot be watched is done without, and reported.
  explicit KernelCode(const KernelCodeSetup& setup);

  // Takes in what is there already. The side band was listening from `quiet_since`, before
  // kallsyms was read.
  void start(const Kallsyms& kallsyms, MonoTime quiet_since);

  // Whether an address may soon be reused without the sampler's code generation being raised.
  // Module loads raise it, but BPF loads have no safe hook for that: attaching fentry or a kprobe
  // to bpf_ksym_add waits for every task to sleep once, which a runaway module's thread never does.
  bool is_in_flux(MonoTime now) const;

  // Readable when follow_modules() has work; negative if it never will be.
  int modules_fd() const { return modules_.fd(); }
  void follow_modules() { modules_.follow(); }
  void module_events_lost(MonoTime since) { modules_.start_over(since); }
  void apply(const SideBandBatch& batch);

  // Brings the map up to now. Once per window, after apply() and before naming.
  void catch_up();
  // After catch_up(): puts back the callers that the kernel's unwinder skipped.
  void restore_callers(RawWindow& window) { hidden_callers_.restore(window, *this); }
  // No sample older than `time` will be asked about again.
  void forget_before(MonoTime time) { map_.forget_before(time); }

  const CodeRegion* core() const override { return core_ ? &*core_ : nullptr; }
  const CodeRegion* find(std::uint64_t address, SampleSpan span) const override;
  bool is_unreported(std::uint64_t address, SampleSpan span) const override;
  const KernelOwners& owners() const override { return owners_; }

  const KernelMemory& memory() const { return memory_; }
  KernelInventory& inventory() { return inventory_; }
  const KernelInventory& inventory() const { return inventory_; }
  void report(Health& health) const;

 private:
  void take(const Kallsyms& kallsyms, MonoTime quiet_since);

  KernelCodeMap map_;
  KernelInventory inventory_;
  KernelMemory memory_;
  LoadedModules modules_;
  GeneratedCode generated_;
  HiddenCallers hidden_callers_;
  KernelOwners owners_;
  MonoTime last_change_{};       // of generated code
  MonoTime incomplete_until_{};  // the map may lack code that ran before this
  std::optional<CodeRegion> core_;
  FeatureState hidden_;  // why there is no core_
  Backoff kallsyms_pause_;
  std::uint64_t kallsyms_reads_ = 0;
  std::uint64_t kallsyms_bad_lines_ = 0;
};

}  // namespace kheat
