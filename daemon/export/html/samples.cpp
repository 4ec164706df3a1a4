#include "daemon/export/html/samples.h"

#include <algorithm>
#include <array>

#include "daemon/query/engine/row_source.h"

namespace kheat {
namespace {

constexpr std::int64_t kMostReportSteps = 240;

// The ways to make fewer cells, in the order in which they are taken.
enum class Coarsening : std::uint8_t { offsets, time, cpus, threads };
constexpr std::array kCoarsenings{Coarsening::offsets, Coarsening::time, Coarsening::time,
                                  Coarsening::cpus,    Coarsening::time, Coarsening::time,
                                  Coarsening::threads, Coarsening::time, Coarsening::time,
                                  Coarsening::time,    Coarsening::time};

constexpr bool in_force(Coarsening way, std::size_t level) {
  return std::find(kCoarsenings.begin(), kCoarsenings.end(), way) < kCoarsenings.begin() + level;
}

}  // namespace

v1::Coverage ReportSamples::add_timeline(const QueryInput& input, const v1::Filter& filter) {
  const TimeRange extent = input.archive.extent().value_or(input.range);
  const Nanos window = std::max(input.archive.resolution(input.range).window, kMillisecond);
  // Windows end on multiples of their length, so steps that start on one hold whole windows.
  const auto nearest_edge = [&](WallTime time) {
    return WallTime((time.time_since_epoch() + window / 2) / window * window);
  };
  const WallTime from = nearest_edge(std::max(input.range.from, extent.from));
  const WallTime to = std::max(nearest_edge(std::min(input.range.to, extent.to)), from + window);
  const Nanos step = ((to - from - 1ns) / window / kMostReportSteps + 1) * window;
  for (WallTime at = from; at < to; at += step) steps_.push_back({{at, std::min(at + step, to)}});
  timeline_ = true;
  // In a report of CPU time, the verdict says which data has none.
  notes_subsystems_ = measure_of(input, filter) != kCpuTime;
  return scan(input, filter, step);
}

v1::Coverage ReportSamples::add_step(const QueryInput& input, const v1::Filter& filter) {
  names_.merge_script_lines();
  steps_.push_back({input.range});
  return scan(input, filter, 0ns);
}

v1::Coverage ReportSamples::scan(const QueryInput& input, const v1::Filter& filter, Nanos step) {
  const Needs needs{.threads = timeline_, .cpus = timeline_, .pids = timeline_, .step = step};
  v1::Coverage coverage = scan_rows(input, filter, needs, *this);
  compact();
  return coverage;
}

void ReportSamples::enter(const Catalog& catalog) {
  catalog_ = &catalog;
  names_.enter(catalog);
  tree_.enter(catalog);
  by_thread_.assign(catalog.threads.size(), kNone);
  by_work_.clear();
  for (const Work& work : catalog.works) {
    const auto [known, added] = work_numbers_.try_emplace(
        {work.subsystem, names_.module_of(work.builtin), catalog.labels[work.entry]},
        works_.size());
    if (added) works_.push_back(known->first);
    by_work_.push_back(known->second);
  }
}

std::uint16_t ReportSamples::step_of(const WindowRows& window) const {
  const WallTime middle = window.start + (window.end - window.start) / 2;
  const auto step = std::partition_point(steps_.begin(), steps_.end() - 1, [&](const Step& each) {
    return !timeline_ || each.range.to <= middle;
  });
  return static_cast<std::uint16_t>(step - steps_.begin());
}

std::uint32_t ReportSamples::task_of(ThreadId thread) {
  std::uint32_t& number = by_thread_[thread];
  if (number != kNone || in_force(Coarsening::threads, level_)) return number;
  const Thread& entry = catalog_->threads[thread];
  Task task{entry.pid, entry.tid, catalog_->labels[entry.process_name],
            thread_title(*catalog_, thread)};
  // Two ranges have few pids in common, so a comparison goes by the name of the process.
  if (!timeline_) task = {.process = task.process, .name = task.process};
  const auto [known, added] = task_numbers_.try_emplace(task, tasks_.size());
  if (added) tasks_.push_back(std::move(task));
  return number = known->second;
}

void ReportSamples::add(const WindowRows& window, std::span<const Row> rows) {
  const std::uint16_t step = step_of(window);
  steps_[step].covered += window.covered;
  for (const CpuTally& cpu : window.cpus) {
    if (!timeline_) break;
    const auto missing = static_cast<std::int64_t>(cpu.all_lost() + cpu.unseen);
    steps_[step].cpus[cpu.cpu].add(
        {cpu.covered, cpu.steal + missing * kSecond / std::max(window.frequency, 1U)});
  }
  for (const Row& row : rows) {
    const Frame& leaf = catalog_->frames[catalog_->stacks[row.stack].frame];
    const Function& function = catalog_->functions[leaf.function];
    const bool has_offset = function.language == Language::native && !function.inlined;
    const std::uint64_t offset = has_offset ? leaf.offset - function.offset : kNoOffset;
    SampleKey key{tree_.node_of(row.stack, names_),
                  static_cast<std::uint32_t>(std::min<std::uint64_t>(offset, kNoOffset)),
                  task_of(row.thread),
                  names_.module_of(row.charged),
                  by_work_[row.work],
                  step,
                  timeline_ ? row.cpu : kAnyCpu,
                  row.context};
    blur(key);
    cells_.push_back({key, row.weight.samples, row.weight.value});
  }
  if (cells_.size() > compact_at_) compact();
}

void ReportSamples::blur(SampleKey& key) const {
  if (in_force(Coarsening::offsets, level_)) key.offset = kNoOffset;
  if (in_force(Coarsening::cpus, level_)) key.cpu = kAnyCpu;
  if (in_force(Coarsening::threads, level_)) key.task = 0;
}

void ReportSamples::merge_cells() {
  std::sort(cells_.begin(), cells_.end(),
            [](const Cell& a, const Cell& b) { return a.key < b.key; });
  std::size_t kept = 0;
  for (const Cell& cell : cells_) {
    if (kept > 0 && cells_[kept - 1].key == cell.key) {
      cells_[kept - 1].samples += cell.samples;
      cells_[kept - 1].value += cell.value;
    } else {
      cells_[kept++] = cell;
    }
  }
  cells_.resize(kept);
}

void ReportSamples::compact() {
  merge_cells();
  while (cells_.size() > most_cells_ && level_ < kCoarsenings.size()) {
    if (kCoarsenings.at(level_++) == Coarsening::time && timeline_) halve_steps();
    for (Cell& cell : cells_) blur(cell.key);
    merge_cells();
  }
  if (in_force(Coarsening::threads, level_)) tasks_.resize(1);
  compact_at_ = 2 * std::max(most_cells_, cells_.size());
}

void ReportSamples::halve_steps() {
  std::vector<Step> halved;
  for (std::size_t i = 0; i < steps_.size(); ++i) {
    if (i % 2 == 0) halved.push_back({steps_[i].range});
    Step& pair = halved.back();
    pair.range.to = steps_[i].range.to;
    pair.covered += steps_[i].covered;
    for (const auto& [cpu, time] : steps_[i].cpus) pair.cpus[cpu].add(time);
  }
  steps_ = std::move(halved);
  for (Cell& cell : cells_) cell.key.step /= 2;
}

std::vector<std::string> ReportSamples::dropped() const {
  std::vector<std::string> words;
  if (in_force(Coarsening::cpus, level_)) words.emplace_back("CPUs");
  if (in_force(Coarsening::threads, level_)) words.emplace_back("threads");
  return words;
}

}  // namespace kheat
