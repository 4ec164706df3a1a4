#include "daemon/collect/naming/named_rows.h"

#include <algorithm>
#include <cmath>
#include <tuple>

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

// Rows differ in the kernel's tables for reasons that naming removes, such as the generation.
void merge_equal_rows(std::vector<Row>& rows) {
  const auto key = [](const Row& row) {
    return std::tie(row.cpu, row.thread, row.stack, row.context, row.work);
  };
  std::sort(rows.begin(), rows.end(), [&](const Row& a, const Row& b) { return key(a) < key(b); });
  std::size_t kept = 0;
  for (const Row& row : rows) {
    if (kept > 0 && key(rows[kept - 1]) == key(row)) {
      rows[kept - 1].weight += row.weight;
    } else {
      rows[kept++] = row;
    }
  }
  rows.resize(kept);
  rows.shrink_to_fit();
}

}  // namespace

void name_rows(const RawWindow& raw, Namer& namer, CpuSpeeds& speeds, Window& window) {
  const bool counts_cycles = window.event == SamplingEvent::cycles;
  std::vector<RawCpu> cpus = raw.cpus;
  window.rows.reserve(raw.rows.size());
  namer.catalog().reserve(raw.rows.size());
  std::vector<const RawRow*> sources;
  sources.reserve(raw.rows.size());
  for (const RawRow& raw_row : raw.rows) {
    RawCpu& cpu = cpu_numbered(cpus, raw_row.cpu);
    std::optional<Row> row = name_row(raw_row, namer);
    if (!row) {
      cpu.tally.idle += raw_row.samples;
      continue;
    }
    if (raw_row.idle_task) cpu.busy_period += raw_row.period;
    row->weight = {raw_row.samples, static_cast<std::int64_t>(raw_row.period),
                   counts_cycles ? raw_row.period : 0};
    window.rows.push_back(*row);
    sources.push_back(&raw_row);
  }
  // Threads are named in a separate loop, so that their hash table stays in the cache and its
  // misses overlap.
  for (std::size_t i = 0; i < sources.size(); ++i) {
    // An interrupt that only the stack has shown is not part of what its bystander does for others.
    Row& row = window.rows[i];
    row.thread =
        namer.thread(sources[i]->thread, is_interrupt(row.context) ? 0 : sources[i]->client);
  }
  merge_equal_rows(window.rows);
  window.bounds = namer.take_bounds();
  turn_periods_into_time(cpus, speeds, window);
  window.cpus.reserve(cpus.size());
  for (const RawCpu& cpu : cpus) {
    window.cpus.push_back(cpu.tally);
    if (cpu.starved != 0) window.bounds[Bound::counter_starved] += cpu.starved;
  }
}

}  // namespace kheat
