#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "daemon/kernel/bpf/kernel_memory.h"
#include "daemon/model/health.h"
#include "daemon/symbols/kernel/kallsyms.h"
#include "daemon/symbols/kernel/owners/core_owners.h"
#include "daemon/symbols/kernel/owners/module_lists.h"
#include "daemon/symbols/kernel/owners/source_marks.h"

namespace kheat {

// The owners of all the running kernel's code, as the texts for Function::owner. It reads files and
// kernel memory only as it is made, which takes some tens of milliseconds.
class KernelOwners {
 public:
  // Everything is open.
  KernelOwners() = default;
  // `kallsyms` must have the core kernel.
  KernelOwners(const Kallsyms& kallsyms, const KernelMemory& memory);
  // Of a kernel that need not be running: by names, and by the lists of that release's modules.
  KernelOwners(const Kallsyms& kallsyms, const std::string& release);

  std::string_view of_core_function(std::uint32_t offset) const { return core_.find(offset); }
  // All the functions of a module, a BPF program or a trampoline have one owner.
  std::string of_image(const Image& image) const;

  void report(Health& health) const;

 private:
  BuiltinList read_lists(const std::string& release);

  CoreOwners core_;
  ModulePaths modules_;
  std::optional<BugTable> bug_table_;  // nothing while addresses are hidden
  std::string missing_list_;           // the path of modules.builtin, if it could not be read
  std::size_t marked_files_ = 0;
  Nanos took_{};
};

}  // namespace kheat
