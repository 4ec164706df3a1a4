#include "daemon/query/engine/task_groupings.h"

#include <map>
#include <string>
#include <tuple>

#include "daemon/model/charging.h"
#include "daemon/query/engine/cgroups.h"
#include "daemon/query/engine/names.h"
#include "kheat/v1/profile.pb.h"

namespace kheat {
namespace {

// Processes, threads and cgroups. Interrupt work is a group apart from the task's own.
class ByTask : public Grouping {
 public:
  enum class Level : std::uint8_t { process, thread, cgroup };

  explicit ByTask(Level level) : level_(level) {}

  Needs needs(const QueryInput& input) override {
    const bool threads = level_ == Level::thread;
    if (threads) require_dimension(input, Dimension::thread, "--by thread");
    with_pids_ = level_ != Level::cgroup && input.archive.resolution(input.range).pids;
    return {.threads = threads, .pids = with_pids_, .functions = false, .grouped_by = kByThread};
  }
  void enter(const Catalog& catalog) override {
    catalog_ = &catalog;
    by_thread_.assign(catalog.threads.size(), kNone);
  }
  Group group_of(const Row& row) override {
    std::uint32_t& task = by_thread_[row.thread];
    if (task == kNone) task = number(row.thread);
    return 2 * task + (is_bystander(*catalog_, row) ? 1 : 0);
  }
  Label label(Group group) const override {
    return {.name = level_ == Level::cgroup ? cgroup_titles_[group / 2] : tasks_[group / 2]->name,
            .interrupted = group % 2 == 1};
  }
  void add_details(Group group, v1::TopRow& row) const override {
    const Task& task = *tasks_[group / 2];
    row.set_interrupted(group % 2 == 1);
    // History keeps light processes by name alone. Only the idle task is truly pid 0.
    if (with_pids_ && (task.pid != 0 || task.name == "idle")) row.set_pid(task.pid);
    if (level_ == Level::cgroup) row.set_cgroup(task.name);
    if (level_ == Level::thread) {
      row.set_tid(task.tid);
      row.set_process(task.process);
    }
  }

 private:
  struct Task {
    std::uint32_t pid = 0;
    std::uint32_t tid = 0;
    std::string name;
    std::string process;

    bool operator<(const Task& other) const {
      return std::tie(pid, tid, name) < std::tie(other.pid, other.tid, other.name);
    }
  };

  Task task_of(ThreadId id) const {
    const Thread& thread = catalog_->threads[id];
    if (level_ == Level::cgroup) return {.name = catalog_->labels[thread.cgroup]};
    const std::string& process = thread.process_name != kNone
                                     ? catalog_->labels[thread.process_name]
                                     : thread_title(*catalog_, id);
    if (level_ == Level::process) return {.pid = with_pids_ ? thread.pid : 0, .name = process};
    return {thread.pid, thread.tid, thread_title(*catalog_, id), process};
  }

  std::uint32_t number(ThreadId thread) {
    const auto next = static_cast<std::uint32_t>(tasks_.size());
    const auto [entry, added] = numbers_.try_emplace(task_of(thread), next);
    if (added) tasks_.push_back(&entry->first);
    if (added && level_ == Level::cgroup) cgroup_titles_.push_back(cgroup_title(entry->first.name));
    return entry->second;
  }

  Level level_;
  bool with_pids_ = false;
  const Catalog* catalog_ = nullptr;
  std::map<Task, std::uint32_t> numbers_;
  std::vector<const Task*> tasks_{nullptr};
  std::vector<std::string> cgroup_titles_{std::string()};  // as tasks_
  std::vector<std::uint32_t> by_thread_;
};

}  // namespace

std::unique_ptr<Grouping> make_task_grouping(std::string_view by) {
  if (by == "process") return std::make_unique<ByTask>(ByTask::Level::process);
  if (by == "thread") return std::make_unique<ByTask>(ByTask::Level::thread);
  if (by == "cgroup") return std::make_unique<ByTask>(ByTask::Level::cgroup);
  return nullptr;
}

}  // namespace kheat
