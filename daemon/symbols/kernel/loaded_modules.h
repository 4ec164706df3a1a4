#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/kernel/modules/module_watch.h"
#include "daemon/kernel/modules/proc_modules.h"
#include "daemon/model/health.h"
#include "daemon/symbols/kernel/inventory.h"
#include "daemon/symbols/kernel/kallsyms.h"
#include "daemon/symbols/kernel/kernel_code_map.h"

namespace kheat {

// Keeps the code map and the inventory up to date with the loaded modules. It follows their
// tracepoints, or without those compares /proc/modules from window to window. Collector thread
// only.
class LoadedModules {
 public:
  // All three must outlive it. `control_map` is the sampler's; without it the tracepoints are not
  // used. With `name_loaders` a load's event says who did it.
  LoadedModules(KernelCodeMap& map, KernelInventory& inventory, const KernelMemory& memory,
                std::optional<int> control_map, bool name_loaders);

  // Readable when follow() has work. Negative without the tracepoints.
  int fd() const { return watch_ ? watch_->fd() : -1; }

  bool hears_of_every_load() const { return watch_ || !kernel_has_modules_; }

  // Applies the loads and unloads that have been reported.
  void follow();
  // As follow(), and without the tracepoints looks for changes. Once per window, before naming.
  void catch_up();

  // After lost events. Any module may have gone and come back since `trusted_until`, so no name
  // holds from then to now.
  void start_over(MonoTime trusted_until);

  MonoTime last_started_over() const { return started_over_; }

  // Whether some module can be named only from kallsyms.
  bool needs_kallsyms() const;
  void name_from(const Kallsyms& kallsyms);

  // Looks again at modules whose addresses were hidden.
  void addresses_revealed();

  void report(Health& health) const;

 private:
  struct Known {
    ListedModule listed;
    std::vector<std::uint64_t> region_starts;
    MonoTime seen_since{};
    std::uint32_t initialising_thread = 0;
    std::string build_id;
    bool unnamed = false;
  };

  void survey(MonoTime trusted_until, bool at_start);
  void found(const ListedModule& module, MonoTime since, bool at_start);
  void loaded(ModuleEvent event);
  void init_done(const ModuleEvent& event);
  void forget(const std::string& name, MonoTime time);
  void place(Known& known, std::vector<CodeRegion> regions, MonoTime observed);
  void fetch_events();
  bool is_freed_later(const std::string& name);

  KernelCodeMap& map_;
  KernelInventory& inventory_;
  const KernelMemory& memory_;
  std::unique_ptr<ModuleWatch> watch_;
  FeatureState tracepoints_{"module_tracepoints", true};
  std::map<std::string, Known> known_;
  std::vector<ModuleEvent> pending_;  // newest first
  MonoTime followed_until_{};
  MonoTime started_over_{};
  std::uint64_t events_lost_ = 0;
  std::uint64_t bad_lines_ = 0;
  bool name_loaders_;
  bool kernel_has_modules_;
};

}  // namespace kheat
