#include "daemon/model/window.h"

#include <algorithm>
#include <numeric>

namespace kheat {
namespace {

constexpr std::array<std::string_view, kContextCount> kContextNames{"user",    "syscall", "kthread",
                                                                    "softirq", "hardirq", "guest"};
constexpr std::array<std::string_view, kLossCount> kLossNames{"row_table_full", "stack_table_full",
                                                              "no_stack", "ring_full"};
constexpr std::array<std::string_view, 8> kEventKindNames{
    "load", "unload", "cpu_online", "cpu_offline", "gap", "start", "stop", "notice"};

}  // namespace

std::string_view name_of(Context context) {
  return kContextNames.at(static_cast<std::size_t>(context));
}

std::string_view name_of(SamplingEvent event) {
  if (event == SamplingEvent::cycles) return "cycles";
  return event == SamplingEvent::cpu_clock ? "cpu-clock" : "unknown";
}

std::string_view name_of(Loss loss) { return kLossNames.at(static_cast<std::size_t>(loss)); }

std::string_view name_of(EventKind kind) {
  return kEventKindNames.at(static_cast<std::size_t>(kind));
}

std::optional<Context> context_named(std::string_view name) {
  for (std::size_t i = 0; i < kContextNames.size(); ++i) {
    if (kContextNames[i] == name) return static_cast<Context>(i);
  }
  return std::nullopt;
}

std::uint64_t CpuTally::all_lost() const {
  return std::accumulate(lost.begin(), lost.end(), std::uint64_t{0});
}

Nanos CpuTally::time_missing(std::uint32_t frequency) const {
  if (missing > 0ns) return missing;
  return static_cast<std::int64_t>(all_lost() + unseen) * (kSecond / std::max(frequency, 1U));
}

CpuTally& CpuTally::operator+=(const CpuTally& other) {
  covered += other.covered;
  steal += other.steal;
  received += other.received;
  idle += other.idle;
  unseen += other.unseen;
  missing += other.missing;
  for (std::size_t i = 0; i < kLossCount; ++i) lost[i] += other.lost[i];
  return *this;
}

void add_tallies(std::vector<CpuTally>& sum, const std::vector<CpuTally>& tallies) {
  for (const CpuTally& tally : tallies) {
    const auto at = std::ranges::lower_bound(sum, tally.cpu, {}, &CpuTally::cpu);
    if (at != sum.end() && at->cpu == tally.cpu) {
      *at += tally;
    } else {
      sum.insert(at, tally);
    }
  }
}

RateRange& RateRange::operator|=(const RateRange& other) {
  if (!other.varies()) return *this;
  lowest = varies() ? std::min(lowest, other.lowest) : other.lowest;
  highest = std::max(highest, other.highest);
  return *this;
}

std::size_t host_cpus(const Window& window) {
  return window.left_out.size() + std::ranges::count_if(window.cpus, [&](const CpuTally& tally) {
           return tally.cpu != kAnyCpu && !std::ranges::binary_search(window.left_out, tally.cpu);
         });
}

}  // namespace kheat
