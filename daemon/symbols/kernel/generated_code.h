#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "daemon/kernel/bpf/bpf_programs.h"
#include "daemon/kernel/bpf/kernel_memory.h"
#include "daemon/kernel/perf/side_band_records.h"
#include "daemon/model/health.h"
#include "daemon/symbols/kernel/inventory.h"
#include "daemon/symbols/kernel/kallsyms.h"
#include "daemon/symbols/kernel/kernel_code_map.h"

namespace kheat {

// Keeps the code map and the inventory up to date with BPF programs, trampolines, and ftrace and
// kprobe pages. An event never makes it read kallsyms. Collector thread only.
class GeneratedCode {
 public:
  // All three must outlive it. The daemon's own code makes no load or unload events. With `scoped`,
  // neither does code with an unknown loader, which is a process outside the recorded ones.
  GeneratedCode(KernelCodeMap& map, KernelInventory& inventory, const KernelMemory& memory,
                bool scoped)
      : map_(map), inventory_(inventory), memory_(memory), scoped_(scoped) {}

  void apply(std::span<const GeneratedCodeEvent> events);

  // Events after `since` may be missing. Programs are asked for again at once; trampolines have
  // no names until kallsyms is read.
  void events_lost(MonoTime since);
  bool needs_kallsyms() const { return trampolines_unknown_; }

  // These find what is already loaded. `quiet_since` is a time since which no event was missed, so
  // whatever they find was loaded by then. If it is 0, what they find counts as loaded from now.
  void find_programs(MonoTime quiet_since);
  void find_trampolines(const Kallsyms& kallsyms, MonoTime quiet_since);

  // Finds the true ends of new BPF trampolines. Once per window, before naming.
  void measure_trampolines();

  void report(Health& health) const;

 private:
  struct Listed {
    std::string name;
    std::uint32_t program_id = 0;
    bool is_trampoline = false;
    MonoTime since{};
  };

  // How something came to be known.
  struct Arrival {
    MonoTime since{};
    MonoTime observed{};   // as in CodeRegion
    bool is_news = false;  // makes an event
    std::uint32_t loader = 0;
  };

  void add_program(const JitedProgram& program, const Arrival& arrival);
  void add_trampoline(const JitedFunction& code, const Arrival& arrival);
  void add_symbol(const GeneratedCodeEvent& event);
  void finish_program(const GeneratedCodeEvent& event);
  void list(std::uint64_t address, Listed listed, LoadedImage image, const Arrival& arrival);
  void unlist(std::uint64_t address, MonoTime time);

  KernelCodeMap& map_;
  KernelInventory& inventory_;
  const KernelMemory& memory_;
  bool scoped_;
  std::map<std::uint64_t, Listed> listed_;  // by the address of the main function
  // By loading thread: the functions of a program whose id is yet to come.
  std::map<std::uint32_t, std::vector<JitedFunction>> loading_;
  std::set<std::uint64_t> unmeasured_;
  bool trampolines_unknown_ = false;
  bool may_list_programs_ = true;
};

}  // namespace kheat
