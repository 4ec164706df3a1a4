#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "daemon/query/engine/call_tree.h"
#include "daemon/query/engine/host_coverage.h"
#include "daemon/query/engine/scan.h"

namespace kheat {

// What the cells of a page tell apart, besides their payer and built-in.
struct CellDetail {
  enum class Tasks : std::uint8_t { none, processes, threads };

  bool stacks = true;  // with contexts and system calls
  bool offsets = true;
  bool cpus = true;
  Tasks tasks = Tasks::threads;  // processes go by name
  std::size_t most_cells = 400'000;
};

// The samples of a page, fine enough for it to filter them by time, thread and CPU. A page can only
// hold so many cells: past that, detail is dropped, but every stack's sum stays exact. One thread.
class ReportSamples : public RowSink {
 public:
  static constexpr std::uint32_t kNoOffset = UINT32_MAX;

  struct SampleKey {
    NodeId node = kNone;
    std::uint32_t offset = kNoOffset;  // of the sampled instruction in its function
    std::uint32_t task = 0;
    ModuleId payer = kNone;
    std::uint32_t work = 0;
    std::uint16_t step = 0;
    std::uint16_t cpu = kAnyCpu;
    Context context = Context::user;

    auto operator<=>(const SampleKey&) const = default;
  };

  struct Cell {
    SampleKey key;
    std::uint64_t samples = 0;
    std::int64_t value = 0;
  };

  struct Task {
    std::uint32_t pid = 0;
    std::uint32_t tid = 0;
    std::string process;
    std::string name;
    std::string host;  // if there are several

    auto operator<=>(const Task&) const = default;
  };

  // A Work, by names that outlast catalogs.
  struct KernelWork {
    Subsystem subsystem = Subsystem::unknown;
    ModuleId builtin = kNone;
    std::string syscall;

    auto operator<=>(const KernelWork&) const = default;
  };

  struct CpuTime {
    Nanos covered{};
    Nanos unknown{};  // stolen, lost or withheld: in no cell, and not idle either

    void add(const CpuTime& other) {
      covered += other.covered;
      unknown += other.unknown;
    }
  };

  struct Step {
    TimeRange range;
    Nanos covered{};
    std::map<std::uint16_t, CpuTime> cpus;
    // With several hosts: the windows of those before, and of the one being read.
    JointTime of_hosts, of_host;
  };

  explicit ReportSamples(const CellDetail& detail = {}) : wanted_(detail), detail_(detail) {}

  void merge_kernel_clones() { names_.merge_kernel_clones(); }
  // For the sides of a comparison. Lines move between two versions, and hosts add up as in a diff.
  void prepare_to_compare();

  // Adds a range as a timeline.
  v1::Coverage add_timeline(const QueryInput& input, const v1::Filter& filter);
  // Or adds each of several ranges as one step.
  v1::Coverage add_step(const QueryInput& input, const v1::Filter& filter);

  const NameTable& names() const { return names_; }
  const CallTree& tree() const { return tree_; }
  const std::vector<Cell>& cells() const { return cells_; }        // in order of key
  const std::vector<Task>& tasks() const { return tasks_; }        // the first stands for none
  const std::vector<KernelWork>& works() const { return works_; }  // the same
  const std::vector<Step>& steps() const { return steps_; }
  const CellDetail& detail() const { return detail_; }
  // The events that were counted beside CPU time.
  const std::set<std::string>& events() const { return events_; }
  // The detail that had to go, in words.
  std::vector<std::string> dropped() const;

 private:
  bool shows_subsystems() const override { return notes_subsystems_; }
  HostSum sums_hosts(const Measure& measure) const override;
  void enter_host(const ScannedHost& host) override;
  void enter(const Catalog& catalog) override;
  void add(const WindowRows& window, std::span<const Row> rows) override;

  struct KeyHash {
    std::size_t operator()(const SampleKey& key) const;
  };
  using Sums =
      boost::unordered_flat_map<SampleKey, std::pair<std::uint64_t, std::int64_t>, KeyHash>;

  v1::Coverage scan(const QueryInput& input, const v1::Filter& filter, Nanos step);
  std::uint16_t step_of(const WindowRows& window) const;
  void add_time(const WindowRows& window, Step& step);
  std::uint32_t number_of(Task task);
  std::uint32_t task_of(ThreadId thread);
  std::uint32_t offset_of(StackId stack) const;
  bool coarsen();
  void coarsen_tasks(CellDetail::Tasks tasks);
  void halve_steps();
  void rekey(const std::function<void(SampleKey&)>& change);

  CellDetail wanted_, detail_;
  std::size_t level_ = 0;  // how many of the ways to coarsen have been taken
  bool timeline_ = false;
  bool comparing_ = false;
  std::string host_;  // the one being read, of several
  bool notes_subsystems_ = true;

  NameTable names_;
  CallTree tree_;
  Sums sums_;
  std::vector<Cell> cells_;
  std::vector<Step> steps_;
  std::set<std::string> events_;
  std::vector<Task> tasks_{Task{}};
  std::map<Task, std::uint32_t> task_numbers_;
  std::vector<KernelWork> works_{KernelWork{}};
  std::map<KernelWork, std::uint32_t> work_numbers_{{KernelWork{}, 0}};
  const Catalog* catalog_ = nullptr;
  std::vector<std::uint32_t> by_thread_, by_work_;
};

}  // namespace kheat
