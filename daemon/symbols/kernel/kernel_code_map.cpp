#include "daemon/symbols/kernel/kernel_code_map.h"

#include <algorithm>
#include <utility>

namespace kheat {
namespace {

constexpr std::size_t kMostUnloadedRegions = 16384;

// How long code keeps its name after its unload is reported, since another CPU can still be inside
// it. The memory is not reused before an RCU grace period, which is longer than this. After that it
// may hold code that nothing reports, such as a seccomp filter.
constexpr Nanos kLingering = kMillisecond;

bool overlap(const CodeRegion& a, const CodeRegion& b) {
  return a.start < b.end && b.start < a.end;
}

bool holds(const CodeRegion& region, std::uint64_t address, SampleSpan span) {
  return region.start <= address && address < region.end && region.since <= span.first &&
         span.last < region.until;
}

// Shortens the lifetimes of two regions that share addresses, so that they do not overlap in time.
void part_lifetimes(CodeRegion& known, CodeRegion& added) {
  if (added.observed == MonoTime{} && known.observed > added.since) {
    known.until = known.since;
  } else if (known.since <= added.since) {
    known.until = std::min(known.until, added.since);
  } else {
    added.until = std::min(added.until, known.since);
  }
}

}  // namespace

void KernelCodeMap::retire(CodeRegion region, MonoTime time) {
  region.until = std::min(region.until, time);
  if (region.until <= region.since) return;
  if (unloaded_.size() < kMostUnloadedRegions) {
    unloaded_.push_back(std::move(region));
  } else {
    ++turned_away_;  // its samples become [unknown]
  }
}

void KernelCodeMap::add(CodeRegion region) {
  if (region.start >= region.end) return;
  for (CodeRegion& old : unloaded_) {
    if (overlap(old, region)) part_lifetimes(old, region);
  }

  auto at = loaded_.upper_bound(region.start);
  if (at != loaded_.begin() && overlap(std::prev(at)->second, region)) --at;
  while (at != loaded_.end() && overlap(at->second, region)) {
    part_lifetimes(at->second, region);
    if (at->second.until == kForever) {
      ++at;
    } else {
      retire(std::move(at->second), kForever);
      at = loaded_.erase(at);
    }
  }

  if (region.until == kForever) {
    loaded_.emplace(region.start, std::move(region));
  } else {
    retire(std::move(region), kForever);
  }
}

void KernelCodeMap::remove(std::uint64_t start, MonoTime time) {
  const auto was_there = [&](const CodeRegion& region) {
    return region.start == start && (region.since <= time || region.observed >= time);
  };
  if (const auto at = loaded_.find(start); at != loaded_.end() && was_there(at->second)) {
    retire(std::move(at->second), time + kLingering);
    loaded_.erase(at);
    return;
  }
  // The region is no longer among the loaded ones if a later load at its address was applied first.
  for (CodeRegion& region : unloaded_) {
    if (was_there(region)) region.until = std::min(region.until, time + kLingering);
  }
}

void KernelCodeMap::remove_if(MonoTime time,
                              const std::function<bool(const CodeRegion&)>& matches) {
  for (CodeRegion& region : unloaded_) {
    if (region.until > time && matches(region)) region.until = time;
  }
  std::erase_if(loaded_, [&](const auto& entry) {
    if (!matches(entry.second)) return false;
    retire(entry.second, time);
    return true;
  });
}

void KernelCodeMap::extend(std::uint64_t start, std::uint64_t end) {
  const auto at = loaded_.find(start);
  if (at == loaded_.end()) return;
  if (const auto next = std::next(at); next != loaded_.end()) end = std::min(end, next->first);
  at->second.end = std::max(at->second.end, end);
}

const CodeRegion* KernelCodeMap::find(std::uint64_t address, SampleSpan span) const {
  if (const auto after = loaded_.upper_bound(address); after != loaded_.begin()) {
    const CodeRegion& region = std::prev(after)->second;
    if (holds(region, address, span)) return &region;
  }
  const auto found =
      std::find_if(unloaded_.begin(), unloaded_.end(),
                   [&](const CodeRegion& region) { return holds(region, address, span); });
  return found == unloaded_.end() ? nullptr : &*found;
}

bool KernelCodeMap::has_tenant_since(std::uint64_t address, MonoTime time) const {
  const auto is_tenant = [&](const CodeRegion& region) {
    return region.start <= address && address < region.end && time < region.until;
  };
  const auto after = loaded_.upper_bound(address);
  return (after != loaded_.begin() && is_tenant(std::prev(after)->second)) ||
         std::any_of(unloaded_.begin(), unloaded_.end(), is_tenant);
}

void KernelCodeMap::forget_before(MonoTime time) {
  std::erase_if(unloaded_, [&](const CodeRegion& region) { return region.until < time; });
}

}  // namespace kheat
