#include "daemon/collect/naming/named_rows.h"

#include <algorithm>
#include <bit>
#include <boost/sort/pdqsort/pdqsort.hpp>
#include <cmath>
#include <numeric>
#include <span>
#include <tuple>

#include "daemon/base/hash.h"
#include "daemon/model/bounds.h"

namespace kheat {
namespace {

RawCpu& cpu_numbered(std::vector<RawCpu>& cpus, std::uint16_t number) {
  return *std::partition_point(cpus.begin(), cpus.end(),
                               [&](const RawCpu& cpu) { return cpu.tally.cpu < number; });
}

// Fills in all of a row but its thread and its weight. Nothing for idle time.
std::optional<Row> name_row(const RawRow& raw, Namer& namer) {
  Row row{{.cpu = raw.cpu, .context = raw.context}};
  if (raw.context == Context::guest) {
    CatalogBuilder& catalog = namer.catalog();
    row.stack = catalog.stack(kNone, catalog.marker(kGuestName, false));
  } else {
    // Most samples of the idle task are dropped below, so they do not count in the health counters.
    const Namer::Stack stack = namer.stack(raw.stack, raw.idle_task ? 0 : raw.samples);
    if (!is_interrupt(raw.context)) row.context = stack.interrupt.value_or(raw.context);
    if (raw.idle_task && !is_interrupt(row.context)) return std::nullopt;
    row.stack = stack.id;
    row.charged = stack.charged;
    row.work = namer.work(row.stack, row.context, raw.system_call);
  }
  return row;
}

// Both lists are in the order of their CPUs.
void turn_periods_into_time(const std::vector<RawCpu>& cpus, CpuSpeeds& speeds, Window& window) {
  auto row = window.rows.begin();
  for (const RawCpu& cpu : cpus) {
    const double speed = speeds.speed_in(cpu, window.event);
    for (; row != window.rows.end() && row->cpu == cpu.tally.cpu; ++row) {
      row->weight.value = std::llround(static_cast<double>(row->weight.value) / speed);
    }
  }
}

// A stable counting sort: the positions of `count` items, in the order of their keys.
template <typename KeyOf>
std::vector<std::uint32_t> order_by(std::size_t count, std::size_t keys, KeyOf key_of) {
  std::vector<std::uint32_t> key_at(count);
  std::vector<std::uint32_t> starts(keys + 1);
  for (std::size_t i = 0; i < count; ++i) ++starts[(key_at[i] = key_of(i)) + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<std::uint32_t> order(count);
  for (std::size_t i = 0; i < count; ++i) order[starts[key_at[i]]++] = i;
  return order;
}

// Naming waits for memory most of its time. Rows of one process need the same mappings and symbols,
// so they are named together. Few rows fit into the cache in any order.
std::vector<std::uint32_t> order_by_process(const std::vector<RawRow>& rows) {
  constexpr std::size_t kRowsPerKey = 8;
  constexpr std::size_t kFewRows = 1000;
  const std::size_t keys = rows.size() < kFewRows ? 1 : std::bit_ceil(rows.size() / kRowsPerKey);
  return order_by(rows.size(), keys, [&](std::size_t i) {
    return hash_words(rows[i].thread.process.pid) & (keys - 1);
  });
}

// For bytes that are read once, and should not displace the tables of names from the cache.
// GCC takes a function that only prefetches for one without effect, and drops the calls of it.
[[gnu::always_inline]] inline void prefetch(std::span<const std::byte> bytes) {
  constexpr std::size_t kCacheLine = 64;
  for (std::size_t at = 0; at < bytes.size(); at += kCacheLine) {
    __builtin_prefetch(&bytes[at], 0, 0);
  }
  if (!bytes.empty()) __builtin_prefetch(&bytes.back(), 0, 0);
}

// The processor cannot foresee that order. A row must have arrived before its stacks can be found.
[[gnu::always_inline]] inline void prefetch_ahead(const std::vector<RawRow>& rows,
                                                  std::span<const std::uint32_t> order) {
  constexpr std::size_t kStep = 3;
  if (order.size() <= 2 * kStep) return;
  prefetch(std::as_bytes(std::span(&rows[order[2 * kStep]], 1)));
  prefetch(std::as_bytes(rows[order[kStep]].stack.user));
  prefetch(std::as_bytes(rows[order[kStep]].stack.kernel));
}

// Rows differ in the kernel's tables for reasons that naming removes, such as the generation. The
// result is in the order of the CPUs, of which `last_cpu` is the highest.
std::vector<Row> merged_by_cpu(const std::vector<Row>& rows, std::uint16_t last_cpu) {
  const auto key = [](const Row& row) {
    return std::tuple(id_pair(row.thread, row.stack), row.context, row.work);
  };
  std::vector<std::uint32_t> order =
      order_by(rows.size(), last_cpu + 1U, [&](std::size_t i) { return rows[i].cpu; });
  std::vector<Row> merged;
  merged.reserve(rows.size());
  for (auto first = order.begin(), end = first; first != order.end(); first = end) {
    end = std::find_if(first, order.end(),
                       [&](std::uint32_t i) { return rows[i].cpu != rows[*first].cpu; });
    boost::sort::pdqsort(
        first, end, [&](std::uint32_t a, std::uint32_t b) { return key(rows[a]) < key(rows[b]); });
    for (auto at = first; at != end; ++at) {
      if (at != first && key(merged.back()) == key(rows[*at])) {
        merged.back().weight += rows[*at].weight;
      } else {
        merged.push_back(rows[*at]);
      }
    }
  }
  merged.shrink_to_fit();
  return merged;
}

}  // namespace

void name_rows(const RawWindow& raw, Namer& namer, CpuSpeeds& speeds, Window& window) {
  const bool counts_cycles = window.event == SamplingEvent::cycles;
  std::vector<RawCpu> cpus = raw.cpus;
  std::vector<Row> rows;
  rows.reserve(raw.rows.size());
  std::vector<Thread> threads;
  threads.reserve(raw.rows.size());
  namer.catalog().reserve(raw.rows.size());
  std::uint16_t last_cpu = 0;
  const std::vector<std::uint32_t> order = order_by_process(raw.rows);
  for (std::span rest = order; !rest.empty(); rest = rest.subspan(1)) {
    prefetch_ahead(raw.rows, rest);
    const RawRow& raw_row = raw.rows[rest.front()];
    std::optional<Row> row = name_row(raw_row, namer);
    if (!row) {
      cpu_numbered(cpus, raw_row.cpu).tally.idle += raw_row.samples;
      continue;
    }
    if (raw_row.idle_task) cpu_numbered(cpus, raw_row.cpu).busy_period += raw_row.period;
    row->weight = {raw_row.samples, static_cast<std::int64_t>(raw_row.period),
                   counts_cycles ? raw_row.period : 0};
    // An interrupt that only the stack has shown is not part of what its bystander does for others.
    threads.push_back(
        namer.describe(raw_row.thread, is_interrupt(row->context) ? 0 : raw_row.client));
    last_cpu = std::max(last_cpu, row->cpu);
    rows.push_back(*row);
  }
  const std::vector<ThreadId> ids = namer.catalog().threads(threads);
  for (std::size_t i = 0; i < rows.size(); ++i) rows[i].thread = ids[i];
  window.rows = merged_by_cpu(rows, last_cpu);
  window.bounds = namer.take_bounds();
  turn_periods_into_time(cpus, speeds, window);
  window.cpus.reserve(cpus.size());
  for (const RawCpu& cpu : cpus) {
    window.cpus.push_back(cpu.tally);
    if (cpu.starved != 0) window.bounds[Bound::counter_starved] += cpu.starved;
  }
}

}  // namespace kheat
