#include "daemon/symbols/kernel/loaded_modules.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "common/error.h"
#include "common/text.h"
#include "daemon/base/files.h"
#include "daemon/base/log.h"
#include "daemon/symbols/kernel/module_regions.h"

namespace kheat {
namespace {

constexpr const char* kProcModules = "/proc/modules";

std::string build_id_among(const std::map<std::string, std::string>& details) {
  const auto found = details.find("build_id");
  return found == details.end() ? "" : found->second;
}

}  // namespace

LoadedModules::LoadedModules(KernelCodeMap& map, KernelInventory& inventory,
                             const KernelMemory& memory, std::optional<int> control_map,
                             bool name_loaders)
    : map_(map),
      inventory_(inventory),
      memory_(memory),
      name_loaders_(name_loaders),
      kernel_has_modules_(path_exists(kProcModules)) {
  if (!kernel_has_modules_) {
    tracepoints_ = {"module_tracepoints", false, "this kernel has no modules"};
    return;
  }
  try {
    if (!control_map) throw Error("", "turned off in the configuration");
    watch_ = std::make_unique<ModuleWatch>(*control_map);
  } catch (const Error& error) {
    tracepoints_ = {"module_tracepoints", false,
                    error.cause() + "; a new module is [unknown] for its first seconds",
                    error.fix()};
    log::warning("module tracepoints are off: {}", tracepoints_.reason);
  }
  survey(mono_now(), true);
}

void LoadedModules::place(Known& known, std::vector<CodeRegion> regions, MonoTime observed) {
  known.unnamed = false;
  for (CodeRegion& region : regions) {
    region.since = known.seen_since;
    region.observed = observed;
    known.region_starts.push_back(region.start);
    map_.add(std::move(region));
  }
}

void LoadedModules::forget(const std::string& name, MonoTime time) {
  const auto gone = known_.extract(name);
  if (!gone) return;
  for (const std::uint64_t start : gone.mapped().region_starts) map_.remove(start, time);
  inventory_.remove(0, gone.key(), time);
}

// Reads /proc/modules. What it finds changed may have changed at any time after `trusted_until`.
void LoadedModules::survey(MonoTime trusted_until, bool at_start) {
  const MonoTime began = mono_now();
  const auto text = read_file(kProcModules);
  if (!text) return;
  const ModuleList list = parse_proc_modules(*text);
  bad_lines_ = list.bad_lines;

  std::map<std::string, const ListedModule*> listed;
  for (const ListedModule& module : list.modules) listed[module.name] = &module;
  std::vector<std::string> gone;
  for (const auto& [name, known] : known_) {
    const auto now = listed.find(name);
    if (now == listed.end() || now->second->address != known.listed.address) gone.push_back(name);
  }
  for (const std::string& name : gone) forget(name, trusted_until);

  for (const ListedModule& module : list.modules) {
    // Without the tracepoints nothing says when a module's init text goes.
    const bool settled = watch_ || module.state == ListedModule::State::live;
    if (settled && !known_.contains(module.name)) {
      found(module, at_start ? trusted_until : mono_now(), at_start);
    }
  }
  followed_until_ = began;
}

void LoadedModules::found(const ListedModule& module, MonoTime since, bool at_start) {
  auto details = module_details("", module.name);
  Known& known = known_[module.name] = {
      .listed = module, .seen_since = since, .build_id = build_id_among(details), .unnamed = true};
  inventory_.add(0, {ImageKind::module, module.name, WallTime{}, std::move(details)},
                 at_start ? MonoTime{} : since);

  const std::uint64_t handle = module_section_address("", module.name, ".gnu.linkonce.this_module");
  auto code = watch_ && handle != 0 ? watch_->read(handle, module.name, memory_) : std::nullopt;
  if (!code || code->table.empty()) return;
  // The loading thread is unknown, so the end of init could not be recognised.
  code->init_text_size = 0;
  place(known, module_regions(*code, known.build_id), mono_now());
}

void LoadedModules::fetch_events() {
  std::vector<ModuleEvent> newer = watch_->drain();
  pending_.insert(pending_.begin(), std::make_move_iterator(newer.rbegin()),
                  std::make_move_iterator(newer.rend()));
}

// What was just read from the kernel is that module's only if it has not been freed since.
bool LoadedModules::is_freed_later(const std::string& name) {
  fetch_events();
  return std::any_of(pending_.begin(), pending_.end(), [&](const ModuleEvent& event) {
    return event.kind == ModuleEvent::Kind::freed && event.code.name == name;
  });
}

void LoadedModules::loaded(ModuleEvent event) {
  ModuleCode& code = event.code;
  forget(code.name, event.time);

  auto details = module_details("", code.name);
  auto fetched = code.table.empty() ? watch_->read(code.handle, code.name, memory_) : std::nullopt;
  if (is_freed_later(code.name)) {
    details.clear();
  } else if (fetched) {
    code.table = std::move(fetched->table);
    code.symbol_count = fetched->symbol_count;
    code.names_offset = fetched->names_offset;
  }
  if (name_loaders_) {
    details["loaded_by"] = fmt::format("{} ({})", valid_utf8(event.loader), event.pid);
  }

  Known& known =
      known_[code.name] = {.listed = {.name = code.name, .address = code.text},
                           .seen_since = event.time,
                           .initialising_thread = code.init_text_size > 0 ? event.tid : 0,
                           .build_id = build_id_among(details)};
  place(known, module_regions(code, known.build_id), MonoTime{});
  inventory_.add(0, {ImageKind::module, code.name, WallTime{}, std::move(details)}, event.time);
}

void LoadedModules::init_done(const ModuleEvent& event) {
  for (auto& [name, known] : known_) {
    if (known.initialising_thread != event.tid) continue;
    map_.remove(known.region_starts.back(), event.time);
    known.region_starts.pop_back();
    known.initialising_thread = 0;
  }
}

void LoadedModules::follow() {
  if (!watch_) return;
  const MonoTime began = mono_now();
  const std::uint64_t lost = watch_->events_lost();
  fetch_events();
  while (!pending_.empty()) {
    ModuleEvent event = std::move(pending_.back());
    pending_.pop_back();
    if (event.kind == ModuleEvent::Kind::loaded) {
      loaded(std::move(event));
    } else if (event.kind == ModuleEvent::Kind::init_done) {
      init_done(event);
    } else {
      forget(event.code.name, event.time);
    }
  }
  if (std::exchange(events_lost_, lost) != lost) start_over(followed_until_);
  followed_until_ = began;
}

void LoadedModules::start_over(MonoTime trusted_until) {
  map_.remove_if(trusted_until, [](const CodeRegion& region) {
    return region.unit->image.kind == ImageKind::module;
  });
  for (auto& entry : known_) entry.second.region_starts.clear();
  survey(trusted_until, false);
  for (auto& [name, known] : known_) {
    if (known.region_starts.empty()) found(ListedModule(known.listed), mono_now(), true);
  }
  started_over_ = mono_now();
}

void LoadedModules::catch_up() {
  if (watch_) {
    follow();
  } else if (kernel_has_modules_) {
    survey(followed_until_, false);
  }
}

void LoadedModules::addresses_revealed() {
  if (!kernel_has_modules_) return;
  std::erase_if(known_, [](const auto& entry) { return entry.second.unnamed; });
  survey(mono_now(), true);
}

bool LoadedModules::needs_kallsyms() const {
  return std::any_of(known_.begin(), known_.end(), [](const auto& entry) {
    return entry.second.unnamed && entry.second.listed.address != 0;
  });
}

void LoadedModules::name_from(const Kallsyms& kallsyms) {
  if (!kallsyms.modules) return;
  // Drops the modules that have gone. One that is still at its address was there all the while that
  // kallsyms was read.
  catch_up();
  for (auto& [name, known] : known_) {
    if (!known.unnamed || known.listed.address == 0 || known.seen_since > kallsyms.read_from) {
      continue;
    }
    const auto symbols = kallsyms.modules->find(name);
    known.unnamed = false;
    if (symbols == kallsyms.modules->end()) continue;
    const std::uint64_t init_text = module_section_address("", name, ".init.text");
    place(known, module_regions(known.listed, symbols->second, init_text, known.build_id),
          kallsyms.read_until);
  }
}

void LoadedModules::report(Health& health) const {
  health.features.push_back(tracepoints_);
  health.counters["kernel_symbols.modules"] = known_.size();
  health.counters["kernel_symbols.module_events_lost"] = events_lost_;
  health.counters["kernel_symbols.bad_module_lines"] = bad_lines_;
}

}  // namespace kheat
