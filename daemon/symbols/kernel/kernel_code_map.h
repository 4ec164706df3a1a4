#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <vector>

#include "daemon/kernel/sampling/raw_samples.h"
#include "daemon/model/catalog.h"
#include "daemon/symbols/kernel/kernel_symbols.h"

namespace kheat {

// One load of a module, BPF program or trampoline; or the core kernel.
struct KernelUnit {
  Image image;
  KernelSymbols symbols;
  std::uint32_t program_id = 0;  // of a BPF program, if known
};

inline constexpr MonoTime kForever = MonoTime::max();

// A range of addresses that holds some of a unit's code, for a time.
struct CodeRegion {
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  std::uint32_t offset = 0;  // of `start`, in the unit
  std::shared_ptr<const KernelUnit> unit;
  MonoTime since{};
  MonoTime until = kForever;
  // 0 if an event reported the region. If it was found by reading a list, such as kallsyms, this is
  // when the reading ended. An earlier event at its address means that the list may have given the
  // wrong name.
  MonoTime observed{};

  std::uint32_t offset_of(std::uint64_t address) const {
    return offset + static_cast<std::uint32_t>(address - start);
  }
};

// Says which module, BPF program or trampoline held a kernel address during a span of time.
//
// Samples are named a second or more after they are taken. By then the kernel may have unloaded the
// code and given its address to other code, so a map of the present would give wrong names. Each
// region here therefore has a lifetime, and an unloaded region stays until every window that could
// mention it is named. Changes may come out of order, since they have several sources. Where two
// regions share addresses, their lifetimes are cut so as not to overlap, and a span that no single
// lifetime covers gets no name.
//
// KernelCode owns it, and LoadedModules and GeneratedCode change it. Collector thread only. Finding
// loaded code is O(log n). Any other search, and adding a region, is also linear in the unloaded
// regions, of which there are at most 16,384.
class KernelCodeMap {
 public:
  // Ends the life of whatever older code it overlaps.
  void add(CodeRegion region);

  // The region that starts here was unloaded at `time`.
  void remove(std::uint64_t start, MonoTime time);

  // Ends, at `time`, the life of each loaded region that matches.
  void remove_if(MonoTime time, const std::function<bool(const CodeRegion&)>& matches);

  // Moves the end of a loaded region up, as far as the next one allows.
  void extend(std::uint64_t start, std::uint64_t end);

  // The region that held the address all through the span; null if none did. The pointer lasts
  // until the next change. O(log n) for loaded code, else linear in the recent unloads.
  const CodeRegion* find(std::uint64_t address, SampleSpan span) const;

  // Whether some region holds the address at `time` or later. Linear in the recent unloads.
  bool has_tenant_since(std::uint64_t address, MonoTime time) const;

  // No sample older than `time` will be asked about again.
  void forget_before(MonoTime time);

  std::size_t loaded_regions() const { return loaded_.size(); }
  std::size_t unloaded_regions() const { return unloaded_.size(); }
  std::uint64_t regions_turned_away() const { return turned_away_; }

 private:
  void retire(CodeRegion region, MonoTime time);

  std::map<std::uint64_t, CodeRegion> loaded_;  // by start; none overlap
  std::vector<CodeRegion> unloaded_;
  std::uint64_t turned_away_ = 0;
};

}  // namespace kheat
