#include "daemon/perf_data/window_writer.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "common/version.h"
#include "daemon/base/mapped_bytes.h"
#include "daemon/store/format/limits.h"

namespace kheat::perf {
namespace {

// One sample can add a row to every table.
constexpr std::size_t kMostWindowRows = kTiers[0].rows - limits::kTablesPerWindow;
constexpr std::size_t kMostWindowTableRows = kTiers[0].table_rows - limits::kTablesPerWindow;
// In rows of CPU time. Those of tables, and tallies, take more memory.
constexpr std::size_t kLoadOfBlock = 300'000;
constexpr std::size_t kWindowsOfBlock = 60;
// A longer time without samples is one window.
constexpr Nanos kLongestQuietSeconds = kMinute;
// No period is real beyond this, and sums of lesser ones do not overflow.
constexpr std::uint64_t kLongestPeriod = std::uint64_t{1} << 40U;

Inventory inventory_of(const Header& header) {
  Inventory inventory{.origin = {{"host", header.host.name},
                                 {"kernel", header.host.kernel},
                                 {"machine", header.host.architecture},
                                 {"version", version()},
                                 {"perf", header.perf_version}}};
  std::erase_if(inventory.origin, [](const auto& entry) { return entry.second.empty(); });
  return inventory;
}

void count_bounds(std::uint64_t bits, std::map<Bound, std::uint64_t>& bounds) {
  for (; bits != 0; bits &= bits - 1) ++bounds[static_cast<Bound>(std::countr_zero(bits))];
}

}  // namespace

WindowWriter::WindowWriter(const Header& header, const EventPlan& plan, SampleNamer& namer,
                           WallTime start, int fd)
    : plan_(plan),
      namer_(namer),
      host_(std::make_shared<const Host>(header.host)),
      writer_(inventory_of(header), [](BlobId /*id*/) { return std::nullopt; }),
      fd_(fd) {
  for (const std::uint32_t cpu : header.cpus) {
    tally_of_cpu_.resize(cpu + 1, kAnyCpu);
    tally_of_cpu_[cpu] = static_cast<std::uint16_t>(no_samples_.size());
    no_samples_.push_back({.cpu = static_cast<std::uint16_t>(cpu)});
  }
  no_samples_.push_back({.cpu = kAnyCpu});
  open_window(start);
}

std::uint16_t WindowWriter::cpu_number(std::uint32_t cpu) const {
  return cpu < tally_of_cpu_.size() && tally_of_cpu_[cpu] != kAnyCpu ? cpu : kAnyCpu;
}

CpuTally& WindowWriter::tally_of(std::uint16_t cpu) {
  return cpu == kAnyCpu ? open_.cpus.back() : open_.cpus[tally_of_cpu_[cpu]];
}

void WindowWriter::open_window(WallTime start) {
  open_ = {.start = start,
           .event = plan_.event,
           .frequency = plan_.frequency,
           .scoped = plan_.is_scoped,
           .host = host_};
  if (plan_.has_cpu_time) open_.cpus = no_samples_;
  for (const Measure& measure : plan_.tables) open_.tables.push_back({.measure = measure});
  open_until_ = round_down(start, kSecond) + kSecond;
  open_table_rows_ = 0;
  places_.clear();
}

void WindowWriter::close_window(WallTime end) {
  end = std::max(end, open_.start + 1ns);
  open_.end = end;
  open_.covered = end - open_.start;
  if (!open_.cpus.empty() && open_.cpus.back().received == 0) open_.cpus.pop_back();
  for (CpuTally& tally : open_.cpus) tally.covered = open_.covered;
  for (MeasureTable& table : open_.tables) table.covered = open_.covered;
  // Until now a row's value is the sum of its periods.
  if (plan_.event == SamplingEvent::cycles) {
    for (Row& row : open_.rows) {
      row.weight.cycles = row.weight.value;
      row.weight.value =
          std::llround(static_cast<double>(row.weight.value) / plan_.units_per_nanosecond);
    }
  }
  closed_load_ += open_.rows.size() + 2 * (open_table_rows_ + open_.cpus.size());
  closed_.push_back(std::move(open_));
  if (closed_load_ >= kLoadOfBlock || closed_.size() >= kWindowsOfBlock || namer_.is_full()) {
    write_block();
  }
  open_window(end);
}

void WindowWriter::write_block() {
  if (closed_.empty()) return;
  writer_.add_whole(namer_.catalog(), closed_);
  closed_.clear();
  closed_load_ = 0;
  if (namer_.is_full()) namer_.start_catalog();
  write_all(fd_, writer_.take());
}

void WindowWriter::advance(WallTime time) {
  while (time >= open_until_) {
    const bool is_quiet = places_.empty() && time - open_until_ > kLongestQuietSeconds;
    close_window(is_quiet ? round_down(time, kSecond) : open_until_);
  }
  if (open_.rows.size() >= kMostWindowRows || open_table_rows_ >= kMostWindowTableRows ||
      namer_.is_full()) {
    close_window(time);
  }
}

void WindowWriter::add(std::size_t event, const NamedSample& sample, std::uint32_t cpu,
                       std::uint64_t period) {
  const EventPlan::Use& use = plan_.uses[event];
  const auto amount = static_cast<std::int64_t>(std::min(period, kLongestPeriod));
  RowKey key = sample.key;
  key.cpu = cpu_number(cpu);
  if (use.table) {
    MeasureTable& table = open_.tables[*use.table];
    std::uint32_t& place = places_[{key, static_cast<std::uint32_t>(*use.table + 1)}];
    if (place == 0) {
      table.rows.push_back({{.stack = key.stack,
                             .thread = key.thread,
                             .charged = key.charged,
                             .cpu = key.cpu,
                             .context = key.context,
                             .work = key.work}});
      place = static_cast<std::uint32_t>(table.rows.size());
      ++open_table_rows_;
    }
    ++table.rows[place - 1].amounts.count;
    table.rows[place - 1].amounts.total += amount;
    count_bounds(sample.bounds, table.bounds);
  }
  if (!use.is_cpu_time) return;
  CpuTally& tally = tally_of(key.cpu);
  ++tally.received;
  if (sample.is_halted) {
    ++tally.idle;
    return;
  }
  std::uint32_t& place = places_[{key}];
  if (place == 0) {
    open_.rows.push_back({key});
    place = static_cast<std::uint32_t>(open_.rows.size());
  }
  open_.rows[place - 1].weight += {1, amount};
  count_bounds(sample.bounds, open_.bounds);
}

// Events share rings, and the kernel blames a loss on the one that next writes, which may be the
// one that perf opens only to hear of mappings.
void WindowWriter::add_lost(std::size_t event, std::uint32_t cpu, std::uint64_t samples) {
  samples = std::min(samples, kLongestPeriod);
  EventPlan::Use use = plan_.uses[event];
  if (!use.is_cpu_time && !use.table) use = {plan_.has_cpu_time, 0};
  if (use.is_cpu_time) {
    CpuTally& tally = tally_of(cpu_number(cpu));
    tally.received += samples;
    tally.lost[static_cast<std::size_t>(Loss::ring_full)] += samples;
  } else if (!open_.tables.empty()) {
    open_.tables[*use.table].lost += samples;
  }
}

void WindowWriter::finish(WallTime end, std::span<const Event> events) {
  advance(end - 1ns);
  close_window(end);
  write_block();
  writer_.add(events);
  write_all(fd_, writer_.take() + writer_.ending());
}

}  // namespace kheat::perf
