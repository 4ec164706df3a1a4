#include "daemon/symbols/user/jit_symbols.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace kheat::user {
namespace {

constexpr std::size_t kMostMissedAddresses = 1024;

// With the map's node and the allocator's share.
std::size_t bytes_for(const std::string& name) { return name.size() + 136; }

}  // namespace

void JitSymbols::restart(MonoTime written) {
  first_valid_ = next_number_;
  restarted_ = std::max(restarted_, written);
  holds_invalid_ = true;
  is_partial_ = has_new_misses_ = false;
}

std::size_t JitSymbols::add(PerfMapRead piece, std::size_t room) {
  const std::size_t most = bytes_ + room;
  if (piece.restarted) restart(piece.written);
  for (PerfMapEntry& entry : piece.entries) {
    const std::uint64_t end = entry.start + entry.size;
    if (end <= entry.start) continue;
    const auto missed = missed_.lower_bound(entry.start);
    Symbol symbol{entry.start, entry.size,     std::move(entry.name),
                  restarted_,  next_number_++, missed != missed_.end() && *missed < end};
    bool is_first = true;
    for (auto old = by_end_.upper_bound(entry.start);
         old != by_end_.end() && old->second.start < end; old = by_end_.erase(old)) {
      const MonoTime since = old->second.name == symbol.name ? old->second.since : piece.written;
      symbol.since = std::exchange(is_first, false) ? since : std::max(symbol.since, since);
      symbol.is_sampled = symbol.is_sampled || old->second.is_sampled;
      bytes_ -= bytes_for(old->second.name);
    }
    // An entry that was dropped may have been there.
    if (is_first && is_partial_) symbol.since = std::max(symbol.since, piece.written);
    bytes_ += bytes_for(symbol.name);
    by_end_[end] = std::move(symbol);
  }
  if (holds_invalid_ && !piece.more) {
    drop_invalid();
    holds_invalid_ = false;
  }
  // Going an eighth further keeps the sorting rare.
  return bytes_ > most ? shrink_to(most - most / 8) : 0;
}

void JitSymbols::drop_invalid() {
  std::erase_if(by_end_, [&](const auto& entry) {
    const Symbol& symbol = entry.second;
    if (symbol.number >= first_valid_) return false;
    bytes_ -= bytes_for(symbol.name);
    return true;
  });
}

std::size_t JitSymbols::shrink_to(std::size_t bytes) {
  std::vector<const Symbol*> order;
  order.reserve(by_end_.size());
  for (const auto& entry : by_end_) order.push_back(&entry.second);
  std::ranges::sort(order, {},
                    [](const Symbol* each) { return std::pair(each->is_sampled, each->number); });
  std::size_t dropped = 0;
  for (auto next = order.begin(); next != order.end() && bytes_ > bytes; ++next) {
    const Symbol& symbol = **next;
    if (symbol.number >= first_valid_) ++dropped;
    bytes_ -= bytes_for(symbol.name);
    by_end_.erase(symbol.start + symbol.size);
  }
  is_partial_ = is_partial_ || dropped > 0;
  return dropped;
}

const JitSymbols::Symbol* JitSymbols::find(std::uint64_t address, MonoTime from) {
  const auto found = by_end_.upper_bound(address);
  if (found == by_end_.end() || found->second.start > address) {
    if (!is_partial_ || missed_.contains(address)) return nullptr;
    if (missed_.size() == kMostMissedAddresses) missed_.clear();
    missed_.insert(address);
    has_new_misses_ = true;
    return nullptr;
  }
  Symbol& symbol = found->second;
  symbol.is_sampled = true;
  return symbol.number >= first_valid_ && symbol.since <= from ? &symbol : nullptr;
}

}  // namespace kheat::user
