#include "daemon/symbols/kernel/hidden_callers.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "bpf/sampler/leaf.h"
#include "daemon/arch/leaf.h"
#include "daemon/model/frame_roles.h"
#include "daemon/symbols/kernel/kernel_code.h"
#include "daemon/symbols/kernel/unreported_code.h"

namespace kheat {
namespace {

constexpr std::size_t kMostAddressesRemembered = 32768;
// Bounds the first windows' work on a large, busy host to some tens of milliseconds.
constexpr std::size_t kMostLeavesPerWindow = 4096;

static_assert(std::tuple_size_v<decltype(RawStack::leaf_words)> == LEAF_WORDS);

// Reads kernel code a block at a time, and keeps the blocks.
class CodeBlocks {
 public:
  explicit CodeBlocks(const KernelMemory& memory) : memory_(memory) {}

  isa::CodeAt reader() {
    return [this](std::uint64_t address) {
      const std::uint64_t start = address / kBlock * kBlock;
      const auto [block, is_new] = blocks_.try_emplace(start);
      if (is_new) {
        // The next page need not be mapped.
        auto bytes = memory_.read(start, kBlock + kOverlap);
        block->second = bytes ? std::move(*bytes) : memory_.read(start, kBlock).value_or("");
      }
      const std::string_view bytes = block->second;
      return bytes.substr(std::min<std::size_t>(address - start, bytes.size()));
    };
  }

 private:
  static constexpr std::size_t kBlock = 256;
  static constexpr std::size_t kOverlap = 32;

  const KernelMemory& memory_;
  std::map<std::uint64_t, std::string> blocks_;
};

bool starts_a_function(const CodeRegion& region, std::uint64_t address) {
  const auto function = region.unit->symbols.find(region.offset_of(address));
  return function && function->offset == region.offset_of(address);
}

bool is_in_named_thunk(const CodeRegion& region, std::uint64_t address) {
  const auto function = region.unit->symbols.find(region.offset_of(address));
  return function && region.unit->image.kind == ImageKind::vmlinux &&
         forwards_a_call(function->name);
}

bool returns_to_filter_runner(const KernelCode& kernel, std::uint64_t address, SampleSpan span) {
  const CodeRegion* region = kernel.find(address - 1, span);
  if (region == nullptr) return false;
  const auto function = region->unit->symbols.find(region->offset_of(address - 1));
  return function && filter_run_by(function->name);
}

}  // namespace

class HiddenCallers::State {
 public:
  void restore(RawWindow& window, KernelCode& kernel) {
    if (kernel.core() == nullptr) return;
    trim();
    CodeBlocks blocks(kernel.memory());
    const isa::CodeAt code = blocks.reader();
    examine_new_leaves(window, kernel, code);
    for (RawRow& row : window.rows) {
      RawStack& stack = row.stack;
      if (stack.leaf_flags == 0 || stack.kernel.empty()) continue;
      const bool by_frame_pointer = (stack.leaf_flags & LEAF_BY_FRAME_POINTER) != 0;
      const CodeRegion* region = kernel.find(stack.kernel[0], stack.span);
      stack.in_unnamed_thunk = region == nullptr && (stack.leaf_flags & LEAF_IN_THUNK) != 0;

      const isa::Leaf leaf = leaf_of(stack, region);
      std::optional<std::uint64_t> caller;
      if (leaf.kind == isa::Leaf::Kind::hides_caller) {
        caller = caller_in(stack, leaf.word, kernel, code);
      } else if (region == nullptr) {
        caller = hidden_filter_runner(stack, kernel, code);
      }
      if (by_frame_pointer) count(row.samples, leaf, caller.has_value());
      if (!caller && (by_frame_pointer || !stack.in_unnamed_thunk)) continue;

      std::vector<std::uint64_t>& frames = window.addresses.emplace_back(1, stack.kernel[0]);
      if (caller) frames.push_back(*caller);
      // ORC has no rule for a thunk, so the frames that the kernel found beyond it are guesses.
      if (by_frame_pointer) {
        frames.insert(frames.end(), stack.kernel.begin() + 1, stack.kernel.end());
      }
      stack.kernel = frames;
    }
  }

  void report(Health& health) const {
    if (samples_ == 0) return;
    health.counters["kernel_stacks.by_frame_pointer"] = samples_;
    health.counters["kernel_stacks.callers_restored"] = restored_;
    health.counters["kernel_stacks.callers_in_doubt"] = in_doubt_;
    const auto percent = [&](std::uint64_t part) {
      return 100.0 * static_cast<double>(part) / static_cast<double>(samples_);
    };
    health.features.push_back(
        {"kernel_callers", true,
         fmt::format("this kernel unwinds by frame pointer; a skipped caller was restored in "
                     "{:.1f}% of its stacks, and may be missing from {:.1f}%",
                     percent(restored_), percent(in_doubt_))});
  }

 private:
  using Place = std::pair<const KernelUnit*, std::uint64_t>;

  void examine_new_leaves(const RawWindow& window, KernelCode& kernel, const isa::CodeAt& code) {
    std::vector<Place> in_modules;
    std::size_t examined = 0;
    for (const RawRow& row : window.rows) {
      const RawStack& stack = row.stack;
      if (stack.leaf_flags == 0 || stack.kernel.empty()) continue;
      const std::uint64_t address = stack.kernel[0];
      const CodeRegion* region = kernel.find(address, stack.span);
      if (region == nullptr || is_generated(*region)) continue;
      const Place place{region->unit.get(), address};
      if (leaves_.contains(place)) continue;
      const bool in_thunk = is_in_named_thunk(*region, address);
      // Without frame pointers, only a thunk's code is sure to follow the rules.
      if ((stack.leaf_flags & LEAF_BY_FRAME_POINTER) == 0 && !in_thunk) continue;
      if (++examined > kMostLeavesPerWindow) break;
      hold(*region);
      leaves_[place] = isa::examine_leaf(arch::leaf_rules(), code, address, in_thunk);
      if (region != kernel.core()) in_modules.push_back(place);
    }
    if (in_modules.empty()) return;
    // The kernel reports an unload before it frees the memory. So the bytes that were just read
    // are the module's own if no unload has been reported by now.
    const MonoTime now = mono_now();
    kernel.catch_up();
    for (const Place& place : in_modules) {
      const CodeRegion* region = kernel.find(place.second, {now, now});
      if (region == nullptr || region->unit.get() != place.first || region->until != kForever) {
        leaves_.erase(place);
      }
    }
  }

  isa::Leaf leaf_of(const RawStack& stack, const CodeRegion* region) const {
    if (stack.in_unnamed_thunk) return {isa::Leaf::Kind::hides_caller, 0};
    if (region == nullptr) return {};
    // The JIT gives every function a frame, and such code pays for itself whoever calls it.
    if (is_generated(*region)) return {isa::Leaf::Kind::has_frame};
    const auto known = leaves_.find({region->unit.get(), stack.kernel[0]});
    return known != leaves_.end() ? known->second : isa::Leaf{};
  }

  std::optional<std::uint64_t> caller_in(const RawStack& stack, std::size_t word,
                                         const KernelCode& kernel, const isa::CodeAt& code) {
    for (; word < stack.leaf_words.size(); ++word) {
      const std::uint64_t address = stack.leaf_words.at(word);
      const CodeRegion* region = kernel.find(address - 1, stack.span);
      if (region == nullptr) break;
      const auto [call, is_new] = calls_.try_emplace({region->unit.get(), address}, false);
      if (is_new) {
        hold(*region);
        call->second = arch::leaf_rules().follows_a_call(code, address);
      }
      if (call->second) return address;
      // A retpoline jumps to a function by returning to it. The real return address comes next.
      if (!starts_a_function(*region, address)) break;
    }
    return std::nullopt;
  }

  // A classic filter has no frame in its first and last instructions. Its return address is then on
  // top of the stack, or below the frame pointer that it has just saved.
  std::optional<std::uint64_t> hidden_filter_runner(const RawStack& stack, const KernelCode& kernel,
                                                    const isa::CodeAt& code) {
    const auto is_runner = [&](std::uint64_t address) {
      return returns_to_filter_runner(kernel, address, stack.span);
    };
    if (stack.kernel.size() > 1 && is_runner(stack.kernel[1])) return std::nullopt;
    const auto caller = caller_in(stack, stack.leaf_words[0] != 0 ? 0 : 1, kernel, code);
    return caller && is_runner(*caller) ? caller : std::nullopt;
  }

  static bool is_generated(const CodeRegion& region) {
    const ImageKind kind = region.unit->image.kind;
    return kind != ImageKind::vmlinux && kind != ImageKind::module;
  }

  void count(std::uint64_t samples, isa::Leaf leaf, bool restored) {
    samples_ += samples;
    if (restored) {
      restored_ += samples;
    } else if (leaf.kind != isa::Leaf::Kind::has_frame) {
      in_doubt_ += samples;
    }
  }

  // While a unit is held, no other can get its address in memory, and so its entries.
  void hold(const CodeRegion& region) { units_.try_emplace(region.unit.get(), region.unit); }

  void trim() {
    if (leaves_.size() + calls_.size() > kMostAddressesRemembered) {
      leaves_.clear();
      calls_.clear();
    }
    if (std::erase_if(units_, [](const auto& unit) { return unit.second.use_count() == 1; }) == 0) {
      return;
    }
    const auto is_gone = [&](const auto& entry) { return !units_.contains(entry.first.first); };
    boost::unordered::erase_if(leaves_, is_gone);
    boost::unordered::erase_if(calls_, is_gone);
  }

  boost::unordered_flat_map<Place, isa::Leaf> leaves_;
  boost::unordered_flat_map<Place, bool> calls_;  // whether a call ends there
  std::map<const KernelUnit*, std::shared_ptr<const KernelUnit>> units_;
  std::uint64_t samples_ = 0;
  std::uint64_t restored_ = 0;
  std::uint64_t in_doubt_ = 0;
};

HiddenCallers::HiddenCallers() : state_(std::make_unique<State>()) {}
HiddenCallers::~HiddenCallers() = default;

void HiddenCallers::restore(RawWindow& window, KernelCode& kernel) {
  state_->restore(window, kernel);
}

void HiddenCallers::report(Health& health) const { state_->report(health); }

}  // namespace kheat
