#include "daemon/export/html/samples.h"

#include <algorithm>
#include <array>

#include "daemon/base/hash.h"
#include "daemon/export/html/steps.h"
#include "daemon/query/engine/hosts.h"
#include "daemon/query/engine/row_source.h"

namespace kheat {
namespace {

// The ways to make fewer cells, in the order in which they are taken.
enum class Coarsening : std::uint8_t { offsets, time, cpus, threads, processes };
constexpr std::array kCoarsenings{Coarsening::offsets, Coarsening::time,      Coarsening::time,
                                  Coarsening::cpus,    Coarsening::threads,   Coarsening::time,
                                  Coarsening::time,    Coarsening::processes, Coarsening::time,
                                  Coarsening::time,    Coarsening::time,      Coarsening::time};

}  // namespace

std::size_t ReportSamples::KeyHash::operator()(const SampleKey& key) const {
  const auto pair = [](std::uint64_t high, std::uint32_t low) { return high << 32U | low; };
  std::size_t hash = mix_into(pair(key.node, key.offset), pair(key.task, key.payer));
  hash = mix_into(hash, pair(key.work, static_cast<std::uint32_t>(key.context)));
  return mix_into(hash, pair(key.step, key.cpu));
}

void ReportSamples::prepare_to_compare() {
  names_.merge_script_lines();
  comparing_ = true;
}

v1::Coverage ReportSamples::add_timeline(const QueryInput& input, const v1::Filter& filter) {
  const TimelineSteps steps = steps_over(input.range, input.archive.extent().value_or(input.range),
                                         input.archive.resolution(input.range).window);
  for (const TimeRange range : steps.ranges) steps_.push_back({range});
  timeline_ = true;
  // In a report of CPU time, the verdict says which data has none.
  notes_subsystems_ = measure_of(input, filter) != kCpuTime;
  return scan(input, filter, steps.length);
}

v1::Coverage ReportSamples::add_step(const QueryInput& input, const v1::Filter& filter) {
  steps_.push_back({input.range});
  return scan(input, filter, 0ns);
}

v1::Coverage ReportSamples::scan(const QueryInput& input, const v1::Filter& filter, Nanos step) {
  // A thread's id and a CPU's number mean nothing across hosts.
  if (has_several_hosts(input)) {
    detail_.cpus = wanted_.cpus = false;
    detail_.tasks = wanted_.tasks = std::min(wanted_.tasks, CellDetail::Tasks::processes);
  }
  const bool threads = detail_.tasks == CellDetail::Tasks::threads;
  const Needs needs{.threads = threads,
                    .cpus = detail_.cpus,
                    .pids = threads,
                    .processes = detail_.tasks != CellDetail::Tasks::none,
                    .functions = detail_.stacks,
                    .step = step};
  v1::Coverage coverage = scan_rows(input, filter, needs, *this);
  enter_host({});
  if (!timeline_) steps_.back().covered = scaled(kSecond, coverage.covered_seconds());
  cells_.clear();
  cells_.reserve(sums_.size());
  for (const auto& [key, sum] : sums_) cells_.push_back({key, sum.first, sum.second});
  std::sort(cells_.begin(), cells_.end(),
            [](const Cell& a, const Cell& b) { return a.key < b.key; });
  return coverage;
}

// A timeline shows what ran at each time, so it must not scale a host up to the others' time.
HostSum ReportSamples::sums_hosts(const Measure& /*measure*/) const {
  return comparing_ ? HostSum::rates : HostSum::amounts;
}

void ReportSamples::enter_host(const ScannedHost& host) {
  if (std::exchange(host_, host.name).empty() || !timeline_) return;
  for (Step& step : steps_) {
    step.of_hosts.add(std::exchange(step.of_host, {}));
    step.covered = step.of_hosts.covered();
  }
}

void ReportSamples::enter(const Catalog& catalog) {
  catalog_ = &catalog;
  names_.enter(catalog);
  if (detail_.stacks) tree_.enter(catalog);
  by_thread_.assign(catalog.threads.size(), kNone);
  by_work_.clear();
  for (const Work& work : catalog.works) {
    // An entry keeps a work of the subsystem "unknown" apart from none.
    const std::string& entry = catalog.labels[work.entry];
    const auto [known, added] = work_numbers_.try_emplace(
        {work.subsystem, names_.module_of(work.builtin),
         detail_.stacks || entry.empty() ? entry : std::string(kOtherName)},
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

std::uint32_t ReportSamples::number_of(Task task) {
  if (detail_.tasks == CellDetail::Tasks::none) task = {.host = task.host};
  if (detail_.tasks == CellDetail::Tasks::processes) {
    task = {.process = task.process, .name = task.process, .host = task.host};
  }
  if (task == Task{}) return 0;
  const auto [known, added] = task_numbers_.try_emplace(task, tasks_.size());
  if (added) tasks_.push_back(std::move(task));
  return known->second;
}

std::uint32_t ReportSamples::task_of(ThreadId thread) {
  std::uint32_t& number = by_thread_[thread];
  if (number != kNone || (detail_.tasks == CellDetail::Tasks::none && host_.empty())) return number;
  const Thread& entry = catalog_->threads[thread];
  return number = number_of({entry.pid, entry.tid, catalog_->labels[entry.process_name],
                             thread_title(*catalog_, thread), host_});
}

std::uint32_t ReportSamples::offset_of(StackId stack) const {
  const Frame& leaf = catalog_->frames[catalog_->stacks[stack].frame];
  const Function& function = catalog_->functions[leaf.function];
  if (function.language != Language::native || function.inlined) return kNoOffset;
  return static_cast<std::uint32_t>(
      std::min<std::uint64_t>(leaf.offset - function.offset, kNoOffset));
}

void ReportSamples::add_time(const WindowRows& window, Step& step) {
  step.covered += window.covered;
  if (!host_.empty()) step.of_host.add({window.start, window.end}, window.covered);
  for (const MeasureTable& table : window.beside) {
    if (table.measure.is_event) events_.insert(table.measure.name);
  }
  for (const CpuTally& cpu : window.cpus) {
    if (!timeline_) break;
    step.cpus[wanted_.cpus ? cpu.cpu : kAnyCpu].add(
        {cpu.covered, cpu.steal + cpu.time_missing(window.frequency)});
  }
}

void ReportSamples::add(const WindowRows& window, std::span<const Row> rows) {
  const std::uint16_t step = step_of(window);
  add_time(window, steps_[step]);
  for (const Row& row : rows) {
    auto& [samples, value] =
        sums_[{detail_.stacks ? tree_.node_of(row.stack, names_) : kNone,
               detail_.offsets ? offset_of(row.stack) : kNoOffset, task_of(row.thread),
               names_.module_of(row.charged), by_work_[row.work], step,
               detail_.cpus ? row.cpu : kAnyCpu, detail_.stacks ? row.context : Context::user}];
    samples += row.weight.samples;
    value += row.weight.value;
  }
  while (sums_.size() > detail_.most_cells && coarsen()) {
  }
}

// False if no way is left. Without stacks, the cells are for lanes, and keep what those are about.
bool ReportSamples::coarsen() {
  if (level_ == kCoarsenings.size()) return false;
  const Coarsening way = kCoarsenings.at(level_++);
  if (way == Coarsening::time && timeline_) halve_steps();
  if (!detail_.stacks) return true;
  if (way == Coarsening::offsets && std::exchange(detail_.offsets, false)) {
    rekey([](SampleKey& key) { key.offset = kNoOffset; });
  }
  if (way == Coarsening::cpus && std::exchange(detail_.cpus, false)) {
    rekey([](SampleKey& key) { key.cpu = kAnyCpu; });
  }
  if (way == Coarsening::threads) coarsen_tasks(CellDetail::Tasks::processes);
  if (way == Coarsening::processes && timeline_) coarsen_tasks(CellDetail::Tasks::none);
  return true;
}

void ReportSamples::coarsen_tasks(CellDetail::Tasks tasks) {
  if (detail_.tasks <= tasks) return;
  detail_.tasks = tasks;
  const std::vector<Task> finer = std::exchange(tasks_, {Task{}});
  task_numbers_.clear();
  std::ranges::fill(by_thread_, kNone);
  std::vector<std::uint32_t> numbers{0};
  for (const Task& task : std::span(finer).subspan(1)) numbers.push_back(number_of(task));
  rekey([&](SampleKey& key) { key.task = numbers[key.task]; });
}

void ReportSamples::halve_steps() {
  std::vector<Step> halved;
  for (std::size_t i = 0; i < steps_.size(); ++i) {
    if (i % 2 == 0) halved.push_back({steps_[i].range});
    Step& pair = halved.back();
    pair.range.to = steps_[i].range.to;
    pair.covered += steps_[i].covered;
    pair.of_hosts.add(steps_[i].of_hosts);
    pair.of_host.add(steps_[i].of_host);
    for (const auto& [cpu, time] : steps_[i].cpus) pair.cpus[cpu].add(time);
  }
  steps_ = std::move(halved);
  rekey([](SampleKey& key) { key.step /= 2; });
}

void ReportSamples::rekey(const std::function<void(SampleKey&)>& change) {
  for (const auto& [old_key, sum] : std::exchange(sums_, {})) {
    SampleKey key = old_key;
    change(key);
    auto& [samples, value] = sums_[key];
    samples += sum.first;
    value += sum.second;
  }
}

std::vector<std::string> ReportSamples::dropped() const {
  std::vector<std::string> words;
  if (detail_.cpus != wanted_.cpus) words.emplace_back("CPUs");
  if (detail_.tasks == wanted_.tasks) return words;
  words.emplace_back(detail_.tasks == CellDetail::Tasks::none ? "processes" : "threads");
  return words;
}

}  // namespace kheat
