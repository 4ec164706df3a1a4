#include "daemon/kernel/tracing/trace_tables.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <unordered_map>
#include <utility>

namespace kheat {
namespace {

constexpr std::size_t kSmallestPart = 64U << 10U;
constexpr std::size_t kLargestPart = 2U << 20U;
// A program runs for microseconds, unless a hypervisor takes its CPU away.
constexpr Nanos kPatienceWithWriter = 100 * kMillisecond;

void wait_for_writer(trace_table_lane& lane, MonoTime deadline) {
  const std::atomic_ref passes(lane.passes);
  const auto seen = passes.load();
  while (seen % 2 == 1 && passes.load() == seen && mono_now() < deadline) {
  }
}

void add_cell(const trace_table_cell& cell, TraceSite& site) {
  const auto first = mono_from_ns(cell.first);
  site.span.first = site.amounts.count == 0 ? first : std::min(site.span.first, first);
  site.span.last = std::max(site.span.last, mono_from_ns(cell.last));
  site.amounts.add({cell.count,
                    static_cast<std::int64_t>(cell.total),
                    static_cast<std::int64_t>(cell.shortest),
                    static_cast<std::int64_t>(cell.longest),
                    {{cell.entry.bucket, cell.count}}});
}

}  // namespace

trace_table_settings trace_table_settings_for(unsigned cpus, unsigned lanes, std::size_t bytes) {
  const std::size_t part =
      std::bit_floor(std::clamp(bytes / cpus / lanes / 2, kSmallestPart, kLargestPart));
  const auto words = static_cast<std::uint32_t>(part / sizeof(std::uint64_t));
  return {.words = words, .slots = words / 4, .lanes = lanes};
}

void take_sites(std::span<std::uint64_t> part, std::uint32_t slots, std::uint16_t cpu,
                std::vector<TraceSite>& sites) {
  if (part[0] == 0) return;
  const std::size_t first = 1 + slots / 2;
  const std::size_t end = first + std::min<std::size_t>(part[0], part.size() - first);
  std::unordered_map<std::size_t, std::size_t> site_at;
  for (std::size_t at = first; at < end;) {
    const auto entry = record_in<trace_table_entry>(part.subspan(at, end - at));
    if (!entry || entry->words < kWordsIn<trace_table_entry> || entry->words > end - at) break;
    const auto words = part.subspan(at, entry->words);
    if (entry->site == 0) {
      const auto description = words.subspan(kWordsIn<trace_table_entry>);
      site_at[at] = sites.size();
      sites.push_back({.words = {description.begin(), description.end()}, .cpu = cpu});
    } else if (const auto cell = record_in<trace_table_cell>(words);
               site_at.contains(entry->site)) {
      if (cell) add_cell(*cell, sites[site_at[entry->site]]);
    }
    at += entry->words;
  }
  std::fill_n(part.begin(), first, 0);
}

TraceTables::TraceTables(const BpfMaps& maps, const trace_table_settings& settings,
                         const CpuPlaces& places, trace_table_control& control)
    : settings_(settings),
      cpus_(places.cpus()),
      control_(control),
      parts_(maps.fd("parts"),
             sizeof(std::uint64_t) * settings.words * places.size() * settings.lanes * 2),
      lanes_(maps.fd("lanes"), sizeof(trace_table_lane) * places.possible() * TRACE_TABLE_LANES) {}

void TraceTables::start() { std::atomic_ref(control_.epoch).store(1); }

TraceDrain TraceTables::drain() {
  const std::uint32_t generation = control_.epoch % 2;
  std::atomic_ref(control_.epoch).store(generation + 1);
  const MonoTime deadline = mono_now() + kPatienceWithWriter;
  TraceDrain drain;

  std::uint64_t cost = 0;
  std::uint64_t lost = 0;
  const std::span lanes = lanes_.as<trace_table_lane>();
  thinned_.resize(lanes.size());
  for (std::size_t number = 0; number < lanes.size(); ++number) {
    trace_table_lane& lane = lanes[number];
    wait_for_writer(lane, deadline);
    cost += std::atomic_ref(lane.cost).load();
    lost += std::atomic_ref(lane.lost).load();
    const std::uint64_t thinned = std::atomic_ref(lane.thinned).load();
    if (thinned == thinned_[number]) continue;
    drain.thinned[number / TRACE_TABLE_LANES] += thinned - std::exchange(thinned_[number], thinned);
  }
  drain.cost = Nanos(cost - std::exchange(cost_, cost));
  drain.lost = lost - std::exchange(lost_, lost);

  const std::span words = parts_.as<std::uint64_t>();
  for (std::size_t lane = 0; lane < cpus_.size() * settings_.lanes; ++lane) {
    take_sites(words.subspan((lane * 2 + generation) * settings_.words, settings_.words),
               settings_.slots, static_cast<std::uint16_t>(cpus_[lane / settings_.lanes]),
               drain.sites);
  }
  std::erase_if(drain.sites, [](const TraceSite& site) { return site.amounts.count == 0; });
  return drain;
}

}  // namespace kheat
