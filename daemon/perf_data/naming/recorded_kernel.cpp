#include "daemon/perf_data/naming/recorded_kernel.h"

#include <algorithm>
#include <memory>

namespace kheat::perf {
namespace {

constexpr std::string_view kCorePath = "[kernel.kallsyms]";
constexpr std::uint64_t kSmallestPage = 4096;
// Old releases of perf let the kernel and the last module reach to the end of memory.
constexpr std::uint64_t kLargestCore = 256U << 20U;
constexpr std::uint64_t kLargestModule = 64U << 20U;
// More than the code map keeps unloaded code for.
constexpr Nanos kSettling = 2 * kMillisecond;

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

// "/lib/modules/6.1/kernel/nf-nat.ko.xz" and "[nf_nat]" are both "nf_nat". Empty for anything else.
std::string module_name_in(std::string_view path) {
  std::string name;
  if (path.starts_with('[') && path.ends_with(']') && !path.starts_with("[kernel.")) {
    name = path.substr(1, path.size() - 2);
  } else if (const std::size_t ending = base_name(path).rfind(".ko"); ending != std::string::npos) {
    name = base_name(path).substr(0, ending);
  }
  std::ranges::replace(name, '-', '_');
  return name.find('/') == std::string::npos ? name : "";
}

// The list has a file under the name that perf knew it by at the end, which may be another.
template <typename Matches>
std::string listed_build(const Header& header, const Matches& matches) {
  std::set<std::string> ids;
  for (const auto& [path, of_path] : header.kernel_builds) {
    if (matches(path)) ids.insert(of_path.begin(), of_path.end());
  }
  return ids.size() == 1 ? *ids.begin() : "";
}

std::uint64_t end_of(std::uint64_t start, std::uint64_t size) {
  return start + std::min(size, UINT64_MAX - start);
}

// Its start is 0 if addresses were hidden from perf.
RecordedImage core_in(const Sources& sources) {
  const auto& mappings = sources.survey.kernel;
  const auto found = std::ranges::find_if(
      mappings, [](const KernelMapping& each) { return each.path.starts_with(kCorePath); });
  if (found == mappings.end()) return {};
  RecordedImage core{.name = "vmlinux",
                     .build_id = found->build_id,
                     .start = found->label_address,
                     .end = std::min(end_of(found->start, found->size),
                                     end_of(found->label_address, kLargestCore)),
                     .label = found->path.substr(kCorePath.size())};
  if (core.build_id.empty()) {
    core.build_id = listed_build(sources.file.header(), [](std::string_view path) {
      return path == kCorePath || base_name(path).starts_with("vmlinux");
    });
  }
  for (const KernelMapping& other : mappings) {
    if (&other != &*found && other.start > core.start) core.end = std::min(core.end, other.start);
  }
  return core.start < core.end ? core : RecordedImage{};
}

CodeRegion without_symbols(ImageKind kind, const RecordedImage& image, std::string build_id) {
  return {image.start, image.end, 0,
          std::make_shared<KernelUnit>(KernelUnit{{kind, true, image.name, std::move(build_id)}})};
}

}  // namespace

RecordedKernel::RecordedKernel(const Sources& sources)
    : sources_(sources),
      core_image_(core_in(sources)),
      bpf_(sources.file.header().host.kernel.empty() ||
           is_at_least(sources.file.header().host.kernel, 6, 8)),
      builds_(sources, core_image_) {
  list_modules();
}

void RecordedKernel::list_modules() {
  const Header& header = sources_.file.header();
  // From Linux 6.4 a module's text and data are apart, and its size is that of both.
  const bool is_in_one_piece =
      !header.host.kernel.empty() && !is_at_least(header.host.kernel, 6, 4);
  std::map<std::string, std::set<std::string>> builds;
  for (const auto& [path, ids] : header.kernel_builds) {
    builds[module_name_in(path)].insert(ids.begin(), ids.end());
  }
  std::set<std::string> taken;
  for (const KernelMapping& mapping : sources_.survey.kernel) {
    const std::string name = module_name_in(mapping.path);
    if (name.empty() || mapping.start == 0 || modules_.contains(mapping.start)) continue;
    const std::set<std::string>& ids = builds[name];
    std::string id = mapping.build_id.empty() && ids.size() == 1 ? *ids.begin() : mapping.build_id;
    // perf 6.17 to 6.19 can give every module the build-id of the first.
    if (!taken.insert(id).second) id.clear();
    modules_[mapping.start] = {
        .image = {.name = name,
                  .path = mapping.path,
                  .build_id = std::move(id),
                  .start = mapping.start,
                  .end = end_of(mapping.start, std::min(mapping.size, kLargestModule))},
        .has_exact_size =
            is_in_one_piece && mapping.size % kSmallestPage == 0 && mapping.size <= kLargestModule};
  }
}

void RecordedKernel::load_core() const {
  const Kallsyms symbols = builds_.core_symbols();
  owners_ = KernelOwners(symbols, sources_.file.header().host.kernel);
  // Source lines are looked up from _stext, so offsets from another label get no build-id.
  core_ = symbols.core.value_or(without_symbols(
      ImageKind::vmlinux, core_image_, core_image_.label == "_stext" ? core_image_.build_id : ""));
  const KernelSymbols& functions = core_->unit->symbols;
  for (std::size_t i = 0; i < functions.size(); ++i) {
    const KernelFunction function = functions.at(i);
    const std::string_view name = function.name.substr(0, function.name.find('.'));
    const auto mark = [&](Landmark kind) {
      const std::uint64_t start = core_->start + function.offset;
      landmarks_.push_back({start, start + function.size, kind});
    };
    if (name == "load_module" || name == "do_init_module") mark(Landmark::loads_module);
    if (name == "free_module") mark(Landmark::frees_module);
    if (name == "load_elf_binary") mark(Landmark::loads_program);
  }
}

const CodeRegion* RecordedKernel::core() const {
  if (!core_ && core_image_.start != 0) load_core();
  return core_ ? &*core_ : nullptr;
}

bool RecordedKernel::has_core_symbols() const {
  return core() != nullptr && core_->unit->symbols.size() != 0;
}

RecordedKernel::Module* RecordedKernel::module_at(std::uint64_t address) const {
  const auto after = modules_.upper_bound(address);
  if (after == modules_.begin() || address >= std::prev(after)->second.image.end) return nullptr;
  Module& module = std::prev(after)->second;
  if (!module.region) {
    module.region = builds_.module_symbols(module.image);
    module.has_exact_size = module.has_exact_size || module.region;
  }
  if (!module.region) {
    module.region = without_symbols(ImageKind::module, module.image, module.image.build_id);
  }
  return address < module.region->end ? &module : nullptr;
}

bool RecordedKernel::may_have_left(Module& module, std::uint64_t address, MonoTime time) const {
  // A module that is loaded later may lie between this one's text and its listed end.
  if (time >= first_load_ && !module.has_exact_size &&
      address - module.image.start >= kSmallestPage) {
    return true;
  }
  if (time < first_unload_) return false;
  if (!module.has_stayed) module.has_stayed = builds_.is_still_loaded(module.image);
  return !*module.has_stayed;
}

const CodeRegion* RecordedKernel::find(std::uint64_t address, SampleSpan span) const {
  if (core() == nullptr) return nullptr;
  if (address >= core_->start && address < core_->end) return &*core_;
  if (const CodeRegion* generated = bpf_.find(address, span)) return generated;
  Module* module = module_at(address);
  return module != nullptr && !may_have_left(*module, address, span.last) ? &*module->region
                                                                          : nullptr;
}

std::optional<Bound> RecordedKernel::lack_at(std::uint64_t address, MonoTime time) const {
  if (core() == nullptr) return Bound::perf_kernel_hidden;
  const CodeRegion* region = find(address, {time, time});
  if (region == nullptr) {
    return module_at(address) != nullptr ? Bound::perf_modules_changed : Bound::perf_unlisted_code;
  }
  if (region->unit->symbols.size() != 0) return std::nullopt;
  if (const Image& image = region->unit->image; image.kind == ImageKind::module) {
    return image.build_id.empty() ? Bound::perf_module_id_absent : Bound::perf_module_symbols;
  }
  return region == &*core_ ? std::optional(Bound::perf_kernel_symbols) : std::nullopt;
}

bool RecordedKernel::passes(std::span<const std::uint64_t> stack, Landmark kind) const {
  if (stack.empty() || core() == nullptr) return false;
  return std::ranges::any_of(landmarks_, [&](const LandmarkRange& range) {
    return range.kind == kind && std::ranges::any_of(stack, [&](std::uint64_t address) {
             return address > range.start && address < range.end;
           });
  });
}

bool RecordedKernel::is_in_exec(std::span<const std::uint64_t> stack) const {
  return passes(stack, Landmark::loads_program);
}

void RecordedKernel::note_change(MonoTime time) {
  ++version_;
  settled_ = std::max(settled_, time + kSettling);
}

void RecordedKernel::note_load(MonoTime time) {
  if (may_have_unloaded_) note_unload(time);
  if (first_load_ != kForever) return;
  first_load_ = time;
  note_change(time);
}

void RecordedKernel::note_unload(MonoTime time) {
  if (first_unload_ != kForever) return;
  first_unload_ = time;
  note_change(time);
}

void RecordedKernel::take(const Record& record, std::uint32_t thread) {
  if (record.type == PERF_RECORD_KSYMBOL) {
    bpf_.take_symbol(record, thread);
  } else {
    bpf_.take_program(record, thread);
  }
  note_change(mono_from_ns(record.time));
}

// Arguments are not recorded, so modprobe may do either, unless the kernel has started it.
void RecordedKernel::note_exec(std::string_view program, bool by_kernel, MonoTime time) {
  if (program == "insmod" || program == "modprobe") note_load(time);
  if (program != "rmmod" && (program != "modprobe" || by_kernel)) return;
  may_have_unloaded_ = true;
}

void RecordedKernel::note_exit(std::string_view program, MonoTime time) {
  if (program == "rmmod") note_unload(time);
}

// A load that modprobe is making is no sign that modprobe has unloaded anything.
void RecordedKernel::note_stack(std::span<const std::uint64_t> stack, std::string_view program,
                                MonoTime time) {
  if (program != "modprobe" && passes(stack, Landmark::loads_module)) note_load(time);
  if (passes(stack, Landmark::frees_module)) note_unload(time);
}

}  // namespace kheat::perf
