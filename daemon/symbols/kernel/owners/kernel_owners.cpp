#include "daemon/symbols/kernel/owners/kernel_owners.h"

#include <fmt/format.h>

#include <map>

#include "daemon/base/files.h"
#include "daemon/base/host.h"

namespace kheat {
namespace {

void add_debug_marks(SourceMarks& marks) {
  std::map<std::string, bool, std::less<>> loaded;
  const auto is_loaded = [&](std::string_view module) {
    const auto known = loaded.find(module);
    if (known != loaded.end()) return known->second;
    return loaded[std::string(module)] =
               path_exists(fmt::format("/sys/module/{}/initstate", module));
  };
  for_each_line("/proc/dynamic_debug/control",
                [&](std::string_view line) { add_debug_mark(line, is_loaded, marks); });
}

FeatureState by_names_alone(std::string_view cause, std::string fix) {
  return {"kernel_owners", false,
          fmt::format("{}, so the core kernel's subsystems and built-ins are found mostly by their "
                      "functions' names, and more of its time is `other`",
                      cause),
          std::move(fix)};
}

}  // namespace

BuiltinList KernelOwners::read_lists(const std::string& release) {
  const std::string folder = "/lib/modules/" + release;
  for_each_line(folder + "/modules.dep", [&](std::string_view line) { modules_.take(line); });
  modules_.finish();
  BuiltinList builtins;
  const std::string list = folder + "/modules.builtin";
  if (!for_each_line(list, [&](std::string_view line) { builtins.take(line); })) {
    missing_list_ = list;
  }
  return builtins;
}

KernelOwners::KernelOwners(const Kallsyms& kallsyms, const std::string& release) {
  const BuiltinList builtins = read_lists(release);
  if (!kallsyms.core) return;
  core_ = CoreOwners(kallsyms.core->unit->symbols, kallsyms.layout, {}, builtins);
}

KernelOwners::KernelOwners(const Kallsyms& kallsyms, const KernelMemory& memory) {
  const MonoTime began = mono_now();
  const BuiltinList builtins = read_lists(this_host().kernel);
  SourceMarks marks;
  bug_table_ = add_bug_marks(
      kallsyms.layout,
      [&](std::uint64_t address, std::size_t size) { return memory.read(address, size); }, marks);
  add_debug_marks(marks);
  marked_files_ = marks.files.size();
  core_ = CoreOwners(kallsyms.core->unit->symbols, kallsyms.layout, marks, builtins);
  took_ = mono_now() - began;
}

std::string KernelOwners::of_image(const Image& image) const {
  if (image.kind == ImageKind::module) return owner_text(modules_.owner_of(image.name));
  // Trampolines and probes' pages are there to trace. A BPF program, and the stub or dispatcher
  // that calls it, works for whatever it is attached to.
  const bool traces =
      image.kind == ImageKind::trampoline &&
      (!image.name.starts_with("bpf_") || image.name.starts_with("bpf_trampoline_"));
  return owner_text(traces ? Owner{Subsystem::tracing} : Owner{.shared = true});
}

void KernelOwners::report(Health& health) const {
  // While addresses are hidden, kernel_symbols says why nothing has a name.
  if (!bug_table_) return;
  FeatureState state{"kernel_owners", true};
  if (*bug_table_ == BugTable::not_listed) {
    state = by_names_alone("/proc/kallsyms does not show the kernel's table of BUG() calls",
                           "use a kernel with CONFIG_BUG and CONFIG_KALLSYMS_ALL");
  } else if (*bug_table_ == BugTable::unreadable) {
    state = by_names_alone("kernel memory cannot be read",
                           "see whether /sys/kernel/security/lockdown is confidentiality");
  } else if (*bug_table_ == BugTable::without_files) {
    state = by_names_alone("the kernel's table of BUG() calls names no files",
                           "use a kernel with CONFIG_DEBUG_BUGVERBOSE");
  } else if (!core_.is_in_link_order()) {
    state = by_names_alone("the kernel's build has mixed the functions of different files", "");
  } else if (!missing_list_.empty()) {
    state.reason =
        fmt::format("only well-known built-ins are found: {} cannot be read", missing_list_);
  }
  health.features.push_back(std::move(state));
  health.counters["kernel_owners.marked_files"] = marked_files_;
  health.counters["kernel_owners.builtins"] = core_.builtins();
  health.counters["kernel_owners.open_functions"] = core_.open_functions();
  health.counters["kernel_owners.start_us"] = static_cast<std::uint64_t>(took_ / 1us);
}

}  // namespace kheat
