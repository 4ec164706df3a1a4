#include "daemon/collect/code_capture.h"

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <map>
#include <utility>

#include "daemon/arch/arch.h"
#include "daemon/base/files.h"
#include "daemon/collect/kernel_feeds.h"
#include "daemon/isa/isa.h"
#include "daemon/kernel/bpf/bpf_details.h"
#include "daemon/model/kept_code_blob.h"

namespace kheat {
namespace {

constexpr std::size_t kMostFunctionsRemembered = 12'000;
constexpr std::size_t kMostCodePerWindow = 256U << 10U;

// The kernel patches its own code. A hot function is compared in every window.
constexpr std::uint64_t kSamplesOfHotFunction = 10;
constexpr Nanos kCompareCodeEvery = 30 * kSecond;
// The store drops old code in the end, so code that still runs is sent again.
constexpr Nanos kResendCodeEvery = 5 * kMinute;

// A function that ran in this window.
struct RunningFunction {
  std::shared_ptr<const KernelUnit> unit;
  std::uint32_t offset = 0;
  std::uint64_t address = 0;
  std::uint32_t size = 0;
  MonoTime sampled{};
  std::uint64_t samples = 0;
};

using FunctionKey = std::pair<const KernelUnit*, std::uint32_t>;

// A slot of a kprobe page goes to the next probe without any event.
bool has_one_tenant(const KernelUnit& unit) {
  return unit.image.kind != ImageKind::trampoline || !unit.image.name.starts_with("kprobe_");
}

// The functions that ran in the window and are still loaded, the hottest first.
std::vector<RunningFunction> running_functions(const RawWindow& window, const KernelCode& kernel) {
  boost::unordered_flat_map<FunctionKey, std::size_t> places;
  std::vector<RunningFunction> running;
  for (const RawRow& row : window.rows) {
    if (row.stack.kernel.empty()) continue;
    const std::uint64_t address = row.stack.kernel.front();
    const CodeRegion* region = kernel.find(address, row.stack.span);
    if (region == nullptr || region->until != kForever || !has_one_tenant(*region->unit)) continue;
    const auto function = region->unit->symbols.find(region->offset_of(address));
    if (!function || function->offset < region->offset) continue;
    const std::uint64_t start = region->start + (function->offset - region->offset);
    if (start >= region->end) continue;
    const auto place = places.try_emplace({region->unit.get(), function->offset}, running.size());
    if (place.second) {
      const auto size = std::min<std::uint64_t>(function->size, region->end - start);
      running.push_back({region->unit, function->offset, start,
                         std::min(static_cast<std::uint32_t>(size), code::kLongestKeptFunction),
                         row.stack.span.first});
    }
    running[place.first->second].samples += row.samples;
  }
  std::sort(running.begin(), running.end(),
            [](const auto& a, const auto& b) { return a.samples > b.samples; });
  return running;
}

bool is_still_loaded(const RunningFunction& function, const KernelCode& kernel) {
  const CodeRegion* region = kernel.find(function.address, {function.sampled, mono_now()});
  return region != nullptr && region->unit == function.unit && region->until == kForever;
}

const isa::InstructionSet& native_instructions() {
  return *isa::instruction_set_of(arch::kElfMachine);
}

std::string name_of_function_at(std::uint64_t address, const KernelCode& kernel, MonoTime now) {
  const CodeRegion* region = kernel.find(address, {now, now});
  if (region == nullptr) return {};
  const std::uint32_t offset = region->offset_of(address);
  const auto function = region->unit->symbols.find(offset);
  if (!function || offset < function->offset) return {};
  return code::place_name(function->name, offset - function->offset);
}

// A module's stub is named for the function that it leads to.
std::string name_of_code_at(std::uint64_t address, const KernelCode& kernel, MonoTime now) {
  const isa::InstructionSet& native = native_instructions();
  const CodeRegion* region = native.stub_size > 0 ? kernel.find(address, {now, now}) : nullptr;
  if (region != nullptr && region->unit->image.kind == ImageKind::module) {
    const auto bytes = kernel.memory().read(address, native.stub_size);
    if (bytes) address = native.target_of_stub(*bytes, address).value_or(address);
  }
  return name_of_function_at(address, kernel, now);
}

Blob blob_of(const RunningFunction& function, std::string bytes, const KernelCode& kernel) {
  const bool is_program = function.unit->image.kind == ImageKind::bpf;
  const bool hardened =
      is_program && read_number("/proc/sys/net/core/bpf_jit_harden").value_or(0) != 0;
  const MonoTime now = mono_now();
  code::KeptCode kept = native_instructions().keep_code(
      std::move(bytes), function.address,
      hardened ? isa::Blanking::constants : isa::Blanking::addresses,
      [&](std::uint64_t address) { return name_of_code_at(address, kernel, now); });
  if (!is_program) return code::to_blob(kept);
  for (JitedLine& line : read_bpf_lines(function.unit->program_id)) {
    if (line.address - function.address >= function.size) continue;
    kept.lines.push_back({static_cast<std::uint32_t>(line.address - function.address),
                          std::move(line.file), line.line, std::move(line.text)});
  }
  return code::to_blob(kept);
}

}  // namespace

class CodeCapture::Cache {
 public:
  struct Entry {
    BlobId code = 0;
    std::size_t raw_hash = 0;  // of the bytes as they lie in memory
    MonoTime compared{};
    MonoTime sent{};
  };

  // Code to send, unless it turns out to have been unloaded while it was read.
  struct Copy {
    RunningFunction function;
    std::size_t raw_hash = 0;
    Blob blob;
  };

  Entry* find(const KernelUnit& unit, std::uint32_t offset) {
    const auto found = entries_.find({&unit, offset});
    return found != entries_.end() ? &found->second : nullptr;
  }

  std::vector<Copy> copy_changed(const RawWindow& window, const KernelCode& kernel) {
    std::vector<Copy> copies;
    std::size_t room = kMostCodePerWindow;
    for (RunningFunction& function : running_functions(window, kernel)) {
      Entry* known = find(*function.unit, function.offset);
      const bool is_due = known == nullptr || window.end - known->sent >= kResendCodeEvery;
      if (!is_due && function.samples < kSamplesOfHotFunction &&
          window.end - known->compared < kCompareCodeEvery) {
        continue;
      }
      const bool fits = function.size <= room;
      auto bytes = fits ? kernel.memory().read(function.address, function.size) : std::nullopt;
      if (!bytes) {
        ++(fits ? unreadable_ : put_off_);
        continue;
      }
      const std::size_t raw_hash = std::hash<std::string>{}(*bytes);
      if (!is_due && known->raw_hash == raw_hash) {
        known->compared = window.end;
        continue;
      }
      room -= function.size;
      Blob blob = blob_of(function, std::move(*bytes), kernel);
      copies.push_back({std::move(function), raw_hash, std::move(blob)});
    }
    return copies;
  }

  void remember(const Copy& copy, MonoTime now) {
    const RunningFunction& function = copy.function;
    units_.try_emplace(function.unit.get(), function.unit);
    entries_[{function.unit.get(), function.offset}] = {copy.blob.id, copy.raw_hash, now, now};
    bytes_sent_ += copy.blob.content.size();
  }

  // Drops entries to bound memory. A function that is dropped is only read and sent again.
  void trim(MonoTime now) {
    const bool lost_units =
        std::erase_if(units_, [](const auto& unit) { return unit.second.expired(); }) > 0;
    if (!lost_units && entries_.size() <= kMostFunctionsRemembered) return;
    boost::unordered::erase_if(entries_, [&](const auto& entry) {
      return !units_.contains(entry.first.first) || now - entry.second.sent > 2 * kResendCodeEvery;
    });
    if (entries_.size() <= kMostFunctionsRemembered) return;
    forgotten_ += entries_.size();
    entries_.clear();
  }

  void count_too_late() { ++too_late_; }

  void report(Health& health) const {
    health.counters["kept_code.functions"] = entries_.size();
    health.counters["kept_code.bytes_sent"] = bytes_sent_;
    health.counters["kept_code.put_off"] = put_off_;
    health.counters["kept_code.unreadable"] = unreadable_;
    health.counters["kept_code.unloaded_meanwhile"] = too_late_;
    health.counters["kept_code.forgotten"] = forgotten_;
  }

 private:
  boost::unordered_flat_map<FunctionKey, Entry> entries_;
  std::map<const KernelUnit*, std::weak_ptr<const KernelUnit>> units_;
  std::uint64_t bytes_sent_ = 0;
  std::uint64_t put_off_ = 0;
  std::uint64_t unreadable_ = 0;
  std::uint64_t too_late_ = 0;
  std::uint64_t forgotten_ = 0;
};

CodeCapture::CodeCapture() : cache_(std::make_unique<Cache>()) {}

CodeCapture::~CodeCapture() = default;

void CodeCapture::keep(const RawWindow& window, KernelFeeds& feeds, std::vector<Blob>& blobs) {
  cache_->trim(window.end);
  std::vector<Cache::Copy> copies = cache_->copy_changed(window, feeds.kernel());
  // The kernel reports an unload before it frees the memory. So the bytes that were just read are
  // the function's own if no unload has been reported by now.
  if (std::any_of(copies.begin(), copies.end(), [](const Cache::Copy& copy) {
        return is_loadable(copy.function.unit->image.kind);
      })) {
    feeds.follow_side_band();
    feeds.kernel().catch_up();
  }
  for (Cache::Copy& copy : copies) {
    if (!is_still_loaded(copy.function, feeds.kernel())) {
      cache_->count_too_late();
      continue;
    }
    cache_->remember(copy, window.end);
    blobs.push_back(std::move(copy.blob));
  }
}

BlobId CodeCapture::code_of(const KernelUnit& unit, std::uint32_t offset) const {
  const Cache::Entry* entry = cache_->find(unit, offset);
  return entry != nullptr ? entry->code : 0;
}

void CodeCapture::report(Health& health) const { cache_->report(health); }

}  // namespace kheat
