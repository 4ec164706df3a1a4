#include "daemon/perf_data/naming/kernel_builds.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "common/text.h"
#include "daemon/base/files.h"
#include "daemon/base/mapped_bytes.h"
#include "daemon/helper/protocol/wire.h"
#include "daemon/symbols/kernel/module_regions.h"

namespace kheat::perf {
namespace {

constexpr std::size_t kLargestSymbolList = 256U << 20U;

// Without KASLR, every kernel starts on a multiple of 16 MiB, or a few pages after it.
bool is_randomized(std::uint64_t text) { return (text >> 21U) % 8 != 0; }

bool is_regular(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored);
}

const ListedModule* module_named(const std::vector<ListedModule>& modules,
                                 const std::string& name) {
  const auto found = std::ranges::find(modules, name, &ListedModule::name);
  return found != modules.end() && found->address != 0 ? &*found : nullptr;
}

// A module's symbols in a list, moved from where that has it to where it was recorded.
std::optional<CodeRegion> moved_module(const Kallsyms& list, const ListedModule& listed,
                                       const RecordedImage& module) {
  if (!list.modules || !list.modules->contains(module.name)) return std::nullopt;
  CodeRegion region =
      module_regions(listed, list.modules->at(module.name), 0, module.build_id).front();
  if (region.unit->symbols.size() == 0) return std::nullopt;
  region.end = std::min(module.end, module.start + (region.end - region.start));
  region.start = module.start;
  return region;
}

CodeRegion module_from_file(const user::KernelFileCode& code, const RecordedImage& module) {
  const auto unit = std::make_shared<KernelUnit>(
      KernelUnit{{ImageKind::module, true, module.name, module.build_id}});
  const std::uint64_t room = module.end - module.start;
  std::uint64_t size = std::min(code.text_size, room);
  for (const user::KernelFileSymbol& symbol : code.symbols) {
    if (symbol.address >= room || symbol.size > room - symbol.address) continue;
    unit->symbols.add(static_cast<std::uint32_t>(symbol.address),
                      static_cast<std::uint32_t>(symbol.size), symbol.name, symbol.weak);
    size = std::max(size, symbol.address + symbol.size);
  }
  unit->symbols.finish(static_cast<std::uint32_t>(size));
  return {module.start, module.start + size, 0, unit};
}

}  // namespace

KernelBuilds::KernelBuilds(const Sources& sources, RecordedImage core)
    : sources_(sources),
      core_(std::move(core)),
      running_build_(
          build_id_in_notes(read_file(sources.reader.root + "/sys/kernel/notes").value_or(""))) {}

KernelBuilds::List KernelBuilds::read_list(const std::string& kallsyms,
                                           const std::string& modules) const {
  List list;
  if (!is_regular(kallsyms)) return list;
  KallsymsParser parser(!modules.empty());
  const std::string ending = ' ' + core_.label;
  for_each_line(kallsyms, [&](std::string_view line) {
    parser.take(line);
    if (list.label_address != 0 || !trim(line).ends_with(ending)) return;
    list.label_address =
        parse_integer<std::uint64_t>(line.substr(0, line.find(' ')), 16).value_or(0);
  });
  list.symbols = parser.finish(core_.build_id);
  if (is_regular(modules)) {
    list.modules = parse_proc_modules(read_file(modules).value_or("")).modules;
  }
  return list;
}

KernelBuilds::List KernelBuilds::list_of(const user::KernelFileCode& code) const {
  List list;
  KallsymsParser parser(false);
  for (const user::KernelFileSymbol& symbol : code.symbols) {
    parser.take(fmt::format("{:x} {} {}", symbol.address, symbol.weak ? 'W' : 'T', symbol.name));
    if (symbol.name == core_.label) list.label_address = symbol.address;
  }
  list.symbols = parser.finish(core_.build_id);
  return list;
}

std::optional<user::KernelFileCode> KernelBuilds::read_build(const RecordedImage& image,
                                                             std::string& problem) {
  if (image.build_id.empty()) {
    problem = "perf noted no build-id";
    return std::nullopt;
  }
  const auto answer =
      sources_.ask(user::ReadKernelBuild{.module = &image == &core_ ? "" : image.name,
                                         .path = image.path,
                                         .build_id = image.build_id,
                                         .kernel_release = sources_.file.header().host.kernel,
                                         .perf_cache = sources_.reader.perf_cache});
  problem = user::reason_in(answer.reply);
  if (answer.descriptors.empty()) return std::nullopt;
  return user::from_wire<user::KernelFileCode>(
      read_whole(answer.descriptors.front().get(), kLargestSymbolList));
}

const KernelBuilds::List& KernelBuilds::running() {
  const std::string proc = sources_.reader.root + "/proc";
  if (!running_) running_ = read_list(proc + "/kallsyms", proc + "/modules");
  return *running_;
}

// What perf record --kcore has saved. It is of the recorded boot.
const KernelBuilds::List& KernelBuilds::saved() {
  const std::string& folder = sources_.file.kernel_folder();
  if (!saved_) {
    saved_ = folder.empty() ? List{} : read_list(folder + "/kallsyms", folder + "/modules");
  }
  if (saved_->label_address != core_.start) saved_ = List{};
  return *saved_;
}

bool KernelBuilds::is_this_boot() {
  const Provenance& provenance = sources_.provenance;
  return (provenance.fits_this_boot() ||
          (provenance.may_be_this_boot() && is_randomized(core_.start))) &&
         (core_.build_id.empty() || user::is_recorded_build(running_build_, core_.build_id)) &&
         running().label_address == core_.start;
}

bool KernelBuilds::is_this_build() {
  return core_.build_id.empty() ? is_this_boot()
                                : user::is_recorded_build(running_build_, core_.build_id);
}

std::string KernelBuilds::why_not_running(const std::string& what) {
  const bool may_be =
      core_.build_id.empty() ? sources_.provenance.may_be_this_boot() : is_this_build();
  if (may_be && !running().symbols.core) return "/proc/kallsyms hides its addresses from you";
  return fmt::format("the running kernel is not known to {}", what);
}

Kallsyms KernelBuilds::core_symbols() {
  List list;
  const auto serves = [&](List candidate) {
    list = std::move(candidate);
    return list.symbols.core && list.label_address != 0;
  };
  const auto core_of = [](const List& whole) {
    return List{{.core = whole.symbols.core, .layout = whole.symbols.layout}, whole.label_address};
  };
  bool found = serves(core_of(saved())) || (is_this_build() && serves(core_of(running())));
  if (!found && core_.build_id.size() > 2) {
    const std::string entry = fmt::format("{}/.build-id/{}/{}", sources_.reader.perf_cache,
                                          core_.build_id.substr(0, 2), core_.build_id.substr(2));
    found = serves(read_list(entry + "/kallsyms")) || serves(read_list(entry));
  }
  std::string problem;
  if (!found) {
    const auto code = read_build(core_, problem);
    found = code && serves(list_of(*code));
    if (code) problem = fmt::format("its vmlinux lacks {}, _stext or _etext", core_.label);
  }
  if (!found) {
    sources_.notices.add(
        "no symbols for vmlinux",
        {{"build_id", core_.build_id},
         {"reason", fmt::format("{}, and {}", problem, why_not_running("be it"))}});
    return {};
  }
  const std::uint64_t shift = core_.start - list.label_address;
  list.symbols.core->start += shift;
  list.symbols.core->end += shift;
  return std::move(list.symbols);
}

// sysfs dates a module's folder when it is first looked at, which is no earlier than the load. perf
// looks at it as it begins.
bool KernelBuilds::is_still_loaded(const RecordedImage& module) {
  const ListedModule* listed =
      is_this_boot() ? module_named(running().modules, module.name) : nullptr;
  const bool is_in_place = listed != nullptr && listed->address == module.start;
  // Where addresses are hidden, the kernel's build-id and the file's date have to show the boot.
  const bool is_dated = sources_.provenance.fits_this_boot() && !core_.build_id.empty() &&
                        is_this_build() && !running().symbols.core;
  struct stat status {};
  const std::string folder = fmt::format("{}/sys/module/{}", sources_.reader.root, module.name);
  if (!(is_in_place || is_dated) || ::stat(folder.c_str(), &status) != 0) return false;
  const WallTime seen(status.st_mtim.tv_sec * kSecond + Nanos(status.st_mtim.tv_nsec));
  return seen <= sources_.provenance.at_earliest(sources_.survey.first);
}

std::optional<CodeRegion> KernelBuilds::module_symbols(RecordedImage& module) {
  const std::string loaded_build = module_details(sources_.reader.root, module.name)["build_id"];
  const bool is_same_load = module.build_id.empty() && is_still_loaded(module);
  if (is_same_load) module.build_id = loaded_build;
  // A file has the sizes of functions, which a list lacks.
  std::string problem;
  if (const auto code = read_build(module, problem)) return module_from_file(*code, module);

  std::optional<CodeRegion> region;
  const ListedModule* then = module_named(saved().modules, module.name);
  if (then != nullptr && then->address == module.start) {
    region = moved_module(saved().symbols, *then, module);
  }
  if (!region && is_this_build()) {
    const bool is_same = is_same_load || user::is_recorded_build(loaded_build, module.build_id);
    const ListedModule* now = is_same ? module_named(running().modules, module.name) : nullptr;
    if (now != nullptr) region = moved_module(running().symbols, *now, module);
  }
  if (!region) {
    sources_.notices.add(
        "no symbols for " + module.name,
        {{"build_id", module.build_id},
         {"reason", fmt::format("{}, and {}", problem, why_not_running("have it loaded"))}});
  }
  return region;
}

}  // namespace kheat::perf
