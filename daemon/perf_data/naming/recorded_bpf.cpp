#include "daemon/perf_data/naming/recorded_bpf.h"

#include <algorithm>
#include <memory>

#include "common/text.h"
#include "daemon/arch/arch.h"
#include "daemon/base/byte_reader.h"

namespace kheat::perf {
namespace {

constexpr std::string_view kBpfSymbolPrefix = "bpf_prog_";
constexpr std::size_t kBpfTagBytes = 8;
constexpr std::size_t kMostBpfFunctions = 256;
constexpr std::size_t kMostBpfLoaders = 1024;
constexpr std::uint32_t kLargestGeneratedCode = 1U << 23U;
// A sample that waits for its user frames is named this much late at most.
constexpr Nanos kUnloadedCodeKept = kSecond;

}  // namespace

void RecordedBpf::take_symbol(const Record& record, std::uint32_t loader) {
  ByteReader in(record.body);
  const auto address = in.read<std::uint64_t>();
  auto size = in.read<std::uint32_t>();
  in.skip(sizeof(std::uint16_t));  // its type
  const auto flags = in.read<std::uint16_t>();
  std::string_view name = in.text();
  const MonoTime time = mono_from_ns(record.time);
  if (!in.sound() || address == 0 || size > kLargestGeneratedCode) return;
  if ((flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER) != 0) {
    map_.remove(address, time);
    map_.forget_before(time - kUnloadedCodeKept);
    return;
  }
  // "bpf_prog_6deef7357e7b4530_count_packets". One that was loaded without CAP_BPF has no name.
  if (name.empty() || name.starts_with(kBpfSymbolPrefix)) {
    name.remove_prefix(std::min(name.size(), kBpfSymbolPrefix.size()));
    const std::string tag(name.substr(0, 2 * kBpfTagBytes));
    if (loading_.size() == kMostBpfLoaders) loading_.clear();
    std::vector<Function>& functions = loading_[loader];
    if (functions.size() == kMostBpfFunctions) functions.clear();
    functions.push_back(
        {address, size, tag, std::string(name.substr(std::min(name.size(), tag.size() + 1)))});
    add_program({functions.back()}, time);
    return;
  }
  if (packs_trampolines_ && (name.starts_with("bpf_trampoline_") || name.starts_with("bpf__"))) {
    size = std::min(size, arch::kShortestTrampoline);
  }
  const auto unit =
      std::make_shared<KernelUnit>(KernelUnit{{ImageKind::trampoline, true, std::string(name)}});
  unit->symbols.add(0, size, name);
  unit->symbols.finish(size);
  map_.add({address, address + size, 0, unit, time});
}

// It follows the symbols of its program's functions, of which the main one is the first. Until
// then, each function is an image of its own.
void RecordedBpf::take_program(const Record& record, std::uint32_t loader) {
  ByteReader in(record.body);
  if (in.read<std::uint16_t>() != PERF_BPF_EVENT_PROG_LOAD) return;
  in.skip(sizeof(std::uint16_t) + sizeof(std::uint32_t));  // flags, and its id
  const std::string tag = to_hex(in.take(kBpfTagBytes));
  auto functions = loading_.extract(loader);
  if (!functions) return;
  functions.mapped().front().tag = tag;
  add_program(functions.mapped(), mono_from_ns(record.time));
}

void RecordedBpf::add_program(const std::vector<Function>& functions, MonoTime time) {
  const Function& main = functions.front();
  const std::string name = main.name.empty() ? std::string(kBpfSymbolPrefix) + main.tag : main.name;
  const auto unit =
      std::make_shared<KernelUnit>(KernelUnit{{ImageKind::bpf, true, name, main.tag}});
  std::uint32_t offset = 0;
  for (const Function& function : functions) {
    unit->symbols.add(offset, function.size, &function == &main ? name : function.name);
    map_.add({function.address, function.address + function.size, offset, unit, time});
    offset += function.size;
  }
  unit->symbols.finish(offset);
  map_.forget_before(time - kUnloadedCodeKept);
}

const CodeRegion* RecordedBpf::find(std::uint64_t address, SampleSpan span) const {
  const CodeRegion* region = map_.find(address, span);
  if (region == nullptr) return nullptr;
  return &found_.try_emplace({region->unit.get(), region->start}, *region).first->second;
}

}  // namespace kheat::perf
