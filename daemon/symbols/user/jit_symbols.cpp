#include "daemon/symbols/user/jit_symbols.h"

#include <algorithm>

namespace kheat::user {
namespace {

// With the map's node and the allocator's share.
std::size_t bytes_for(const std::string& name) { return name.size() + 120; }

}  // namespace

std::size_t JitSymbols::add(PerfMapRead piece, std::size_t room) {
  const std::size_t most = bytes_ + room;
  if (piece.restarted) *this = {};
  std::size_t left_out = 0;
  for (PerfMapEntry& entry : piece.entries) {
    const std::uint64_t end = entry.start + entry.size;
    if (end <= entry.start) continue;
    MonoTime since = piece.restarted ? piece.written : MonoTime{};
    for (auto old = by_end_.upper_bound(entry.start);
         old != by_end_.end() && old->second.start < end; old = by_end_.erase(old)) {
      since = std::max(since, old->second.name == entry.name ? old->second.since : piece.written);
      bytes_ -= bytes_for(old->second.name);
    }
    if (bytes_ + bytes_for(entry.name) > most) {
      ++left_out;
      continue;
    }
    bytes_ += bytes_for(entry.name);
    by_end_[end] = {entry.start, entry.size, std::move(entry.name), since};
  }
  return left_out;
}

const JitSymbols::Symbol* JitSymbols::find(std::uint64_t address, MonoTime from) const {
  const auto found = by_end_.upper_bound(address);
  if (found == by_end_.end()) return nullptr;
  const Symbol& symbol = found->second;
  return symbol.start <= address && symbol.since <= from ? &symbol : nullptr;
}

}  // namespace kheat::user
