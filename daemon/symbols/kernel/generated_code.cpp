#include "daemon/symbols/kernel/generated_code.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "common/text.h"
#include "daemon/arch/arch.h"
#include "daemon/base/files.h"

namespace kheat {
namespace {

constexpr std::string_view kProgramPrefix = "bpf_prog_";
constexpr std::size_t kTagDigits = 16;

std::uint32_t code_page() { return static_cast<std::uint32_t>(::getpagesize()); }

// "bpf_prog_6deef7357e7b4530_count_packets" -> "count_packets"
std::string own_name(std::string_view symbol) {
  return std::string(
      symbol.substr(std::min(symbol.size(), kProgramPrefix.size() + kTagDigits + 1)));
}

// These are reported as a page long, whatever their length.
bool is_packed_trampoline(std::string_view name) {
  return name.starts_with("bpf_trampoline_") || name.starts_with("bpf__");
}

}  // namespace

void GeneratedCode::apply(std::span<const GeneratedCodeEvent> events) {
  for (const GeneratedCodeEvent& event : events) {
    if (event.kind == GeneratedCodeEvent::Kind::symbol_added) {
      add_symbol(event);
    } else if (event.kind == GeneratedCodeEvent::Kind::program_loaded) {
      finish_program(event);
    } else {
      map_.remove(event.address, event.time);
      unmeasured_.erase(event.address);
      unlist(event.address, event.time);
    }
  }
}

void GeneratedCode::add_symbol(const GeneratedCodeEvent& event) {
  // A program that was loaded without CAP_BPF has no name at all.
  if (event.name.empty() || event.name.starts_with(kProgramPrefix)) {
    loading_[event.tid].push_back({event.address, event.size, own_name(event.name)});
  } else {
    add_trampoline({event.address, event.size, event.name},
                   {.since = event.time, .is_news = true, .loader = event.pid});
  }
}

// A program cannot run before this event: its descriptor does not exist yet.
void GeneratedCode::finish_program(const GeneratedCodeEvent& event) {
  const auto functions = loading_.extract(event.tid);
  if (!functions) return;
  add_program({event.program_id, event.name, std::move(functions.mapped())},
              {.since = event.time, .is_news = true, .loader = event.pid});
}

void GeneratedCode::add_program(const JitedProgram& program, const Arrival& arrival) {
  const JitedFunction& main = program.functions.front();
  const std::string name = main.name.empty() ? "bpf_prog_" + program.tag : main.name;
  const auto unit = std::make_shared<KernelUnit>(
      KernelUnit{.image = {ImageKind::bpf, true, name, program.tag}, .program_id = program.id});

  // In the image the functions follow one another, as in the JITed code that the kernel hands out.
  std::uint32_t offset = 0;
  for (const JitedFunction& function : program.functions) {
    if (function.address == 0) continue;
    unit->symbols.add(offset, function.size, &function == &main ? name : function.name);
    map_.add({function.address, function.address + function.size, offset, unit, arrival.since,
              kForever, arrival.observed});
    offset += function.size;
  }
  unit->symbols.finish(offset);
  list(main.address, {name, program.id},
       {ImageKind::bpf,
        name,
        WallTime{},
        {{"id", std::to_string(program.id)}, {"tag", program.tag}}},
       arrival);
}

void GeneratedCode::add_trampoline(const JitedFunction& code, const Arrival& arrival) {
  const auto unit =
      std::make_shared<KernelUnit>(KernelUnit{{ImageKind::trampoline, true, code.name}});
  unit->symbols.add(0, code.size, code.name);
  unit->symbols.finish(code.size);
  const bool packed = is_packed_trampoline(code.name);
  if (packed) unmeasured_.insert(code.address);
  map_.add({code.address, code.address + (packed ? arch::kShortestTrampoline : code.size), 0, unit,
            arrival.since, kForever, arrival.observed});
  list(code.address, {.name = code.name, .is_trampoline = true}, {ImageKind::trampoline, code.name},
       arrival);
}

void GeneratedCode::list(std::uint64_t address, Listed listed, LoadedImage image,
                         const Arrival& arrival) {
  if (const auto old = listed_.find(address); old != listed_.end()) {
    if (old->second.name == listed.name && old->second.program_id == listed.program_id) return;
    unlist(address, arrival.since);
  }
  if (arrival.loader != 0) {
    const auto name = read_file(fmt::format("/proc/{}/comm", arrival.loader));
    image.details["loaded_by"] =
        fmt::format("{} ({})", name ? valid_utf8(trim(*name)) : "[exited]", arrival.loader);
  }
  listed.since = arrival.since;
  listed_[address] = std::move(listed);
  const bool is_own = arrival.loader == static_cast<std::uint32_t>(::getpid());
  const bool is_outsiders = scoped_ && arrival.loader == 0;
  inventory_.add(
      address, std::move(image), arrival.is_news ? arrival.since : MonoTime{},
      is_own || is_outsiders ? KernelInventory::Events::left_out : KernelInventory::Events::made);
}

void GeneratedCode::unlist(std::uint64_t address, MonoTime time) {
  if (const auto gone = listed_.extract(address)) {
    inventory_.remove(address, gone.mapped().name, time);
  }
}

void GeneratedCode::events_lost(MonoTime since) {
  loading_.clear();
  unmeasured_.clear();
  trampolines_unknown_ = true;
  // An older program that still has its id has been there all along. A newer one may have been
  // pieced together from the records of two.
  const std::vector<std::uint32_t> ids = bpf_program_ids().value_or(std::vector<std::uint32_t>{});
  const auto is_sound = [&](std::uint32_t id, MonoTime loaded) {
    return loaded < since && std::binary_search(ids.begin(), ids.end(), id);
  };
  map_.remove_if(since, [&](const CodeRegion& region) {
    const KernelUnit& unit = *region.unit;
    return unit.image.kind == ImageKind::trampoline ||
           (unit.image.kind == ImageKind::bpf && !is_sound(unit.program_id, region.since));
  });
  std::vector<std::uint64_t> gone;
  for (const auto& [address, listed] : listed_) {
    if (!listed.is_trampoline && !is_sound(listed.program_id, listed.since)) {
      gone.push_back(address);
    }
  }
  for (const std::uint64_t address : gone) unlist(address, mono_now());
  find_programs(MonoTime{});
}

void GeneratedCode::find_programs(MonoTime quiet_since) {
  const auto ids = bpf_program_ids();
  may_list_programs_ = ids.has_value();
  std::set<std::uint32_t> known;
  for (const auto& entry : listed_) known.insert(entry.second.program_id);
  for (const std::uint32_t id : ids.value_or(std::vector<std::uint32_t>{})) {
    const auto program = known.contains(id) ? std::nullopt : read_bpf_program(id);
    if (!program) continue;
    const MonoTime now = mono_now();
    add_program(*program,
                {quiet_since != MonoTime{} ? quiet_since : now, now, quiet_since == MonoTime{}});
  }
}

void GeneratedCode::find_trampolines(const Kallsyms& kallsyms, MonoTime quiet_since) {
  trampolines_unknown_ = false;
  std::set<std::uint64_t> found;
  for (const ListedSymbol& symbol : kallsyms.trampolines) {
    found.insert(symbol.address);
    if (map_.find(symbol.address, {kallsyms.read_from, kallsyms.read_until}) != nullptr) continue;
    // Those that are not packed have a page to themselves.
    add_trampoline(
        {symbol.address, code_page(), symbol.name},
        {quiet_since != MonoTime{} ? quiet_since : kallsyms.read_from, kallsyms.read_until});
  }
  std::vector<std::uint64_t> gone;
  for (const auto& [address, listed] : listed_) {
    if (listed.is_trampoline && !found.contains(address)) gone.push_back(address);
  }
  for (const std::uint64_t address : gone) unlist(address, kallsyms.read_until);
}

void GeneratedCode::measure_trampolines() {
  std::erase_if(unmeasured_, [&](std::uint64_t address) {
    // The page after its first may not exist.
    auto code = memory_.read(address, code_page());
    if (!code) code = memory_.read(address, code_page() - address % code_page());
    const auto length = code ? arch::trampoline_length(*code) : std::nullopt;
    if (length) map_.extend(address, address + *length);
    return length.has_value() || !code;
  });
}

void GeneratedCode::report(Health& health) const {
  health.counters["kernel_symbols.bpf_programs_and_trampolines"] = listed_.size();
  if (may_list_programs_) return;
  health.features.push_back({"older_bpf_programs", false,
                             "BPF programs that were loaded before kheatd are [unknown]: listing "
                             "them takes CAP_SYS_ADMIN",
                             "give kheatd CAP_SYS_ADMIN"});
}

}  // namespace kheat
