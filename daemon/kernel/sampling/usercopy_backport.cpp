#include "daemon/kernel/sampling/usercopy_backport.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "common/text.h"

namespace kheat {
namespace {

// The check, which the compiler may have merged into its caller, and what it takes the lock in.
constexpr std::array<std::string_view, 2> kUsercopyChecks{"check_heap_object",
                                                          "__check_object_size"};
constexpr std::array<std::string_view, 2> kVmallocSearches{"find_vmap_area", "find_vm_area"};
// The fix also makes the first stop calling the second.
constexpr std::string_view kReadWithoutFaults = "copy_from_user_nofault";
constexpr std::string_view kOrdinaryRead = "_copy_from_user";

}  // namespace

void UsercopyBackport::take(std::string_view line) {
  const auto words = split_words(line);
  if (words.size() != 3) return;
  has_symbols_ = true;
  std::uint64_t address = 0;
  std::from_chars(words[0].data(), words[0].data() + words[0].size(), address, 16);
  if (unsized_ != nullptr && address > unsized_->address) {
    unsized_->size = address - unsized_->address;
    unsized_ = nullptr;
  }
  const std::string_view name = std::string_view(words[2]).substr(0, words[2].find('.'));
  if (std::ranges::count(kUsercopyChecks, name) + std::ranges::count(kVmallocSearches, name) > 0 ||
      name == kReadWithoutFaults || name == kOrdinaryRead) {
    unsized_ = &symbols_.emplace(name, Symbol{address, 0, words[1] == "T"})->second;
  }
}

bool UsercopyBackport::is_global(std::string_view name) const {
  const auto [first, last] = symbols_.equal_range(name);
  return std::any_of(first, last, [](const auto& symbol) { return symbol.second.is_global; });
}

std::optional<bool> UsercopyBackport::calls(std::string_view caller, std::string_view callee,
                                            const isa::InstructionSet& instructions,
                                            const ReadCode& read) const {
  const auto targets = symbols_.equal_range(callee);
  bool is_called = false;
  bool is_all_read = true;
  const auto note = [&](std::uint64_t address) {
    is_called |= std::any_of(targets.first, targets.second,
                             [&](const auto& target) { return target.second.address == address; });
    return std::string();
  };
  for (auto [part, last] = symbols_.equal_range(caller); part != last; ++part) {
    const Symbol& symbol = part->second;
    const bool has_size = symbol.size > 0 && symbol.size <= code::kLongestKeptFunction;
    const auto bytes = has_size ? read(symbol.address, symbol.size) : std::nullopt;
    is_all_read &=
        bytes && instructions.keep_code(*bytes, symbol.address, isa::Blanking::addresses, note)
                         .bytes.size() == bytes->size();
  }
  return is_called || is_all_read ? std::optional(is_called) : std::nullopt;
}

bool UsercopyBackport::may_deadlock(const isa::InstructionSet& instructions,
                                    const ReadCode& read) const {
  if (!has_symbols_) return true;
  // The backport has to make find_vmap_area() global.
  const bool may_be_backported = is_global(kVmallocSearches.front());
  bool takes_lock = false;
  for (const std::string_view check : kUsercopyChecks) {
    for (const std::string_view search : kVmallocSearches) {
      takes_lock |= calls(check, search, instructions, read).value_or(may_be_backported);
    }
  }
  // Where _copy_from_user() is inline, as on arm64, the fix cannot be seen.
  const bool is_fixed = is_global(kOrdinaryRead) && symbols_.contains(kReadWithoutFaults) &&
                        calls(kReadWithoutFaults, kOrdinaryRead, instructions, read) == false;
  return takes_lock && !is_fixed;
}

}  // namespace kheat
