#include "daemon/query/engine/task_groupings.h"

#include <fmt/format.h>

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "daemon/model/charging.h"
#include "daemon/query/engine/cgroups.h"
#include "daemon/query/engine/names.h"
#include "daemon/query/engine/task_names.h"
#include "kheat/v1/profile.pb.h"

namespace kheat {
namespace {

// Groups by who ran. Interrupt work is a group apart from the task's own, and so is what kernel
// threads did for it.
class ByTask : public Grouping {
 public:
  enum class Level : std::uint8_t { process, thread, comm, cgroup, container, pod };

  explicit ByTask(Level level) : level_(level) {}

  Needs needs(const QueryInput& input) override {
    const bool threads = level_ == Level::thread;
    if (threads) require_dimension(input, Dimension::thread, "--by thread");
    with_pids_ =
        (threads || level_ == Level::process) && input.archive.resolution(input.range).pids;
    return {.threads = threads, .pids = with_pids_, .functions = false, .grouped_by = kByThread};
  }
  bool is_of_one_host() const override { return level_ != Level::comm; }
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
    return {.name = titles_[group / 2], .interrupted = group % 2 == 1};
  }
  void add_details(Group group, v1::TopRow& row) const override {
    const Task& task = *tasks_[group / 2];
    row.set_interrupted(group % 2 == 1);
    // History keeps light processes by name alone. Only the idle task is truly pid 0.
    if (with_pids_ && (task.pid != 0 || task.name == "idle")) row.set_pid(task.pid);
    if (!task.client.empty()) row.set_on_behalf_of(task.client);
    if (level_ == Level::cgroup) row.set_cgroup(task.name);
    if (level_ == Level::container && !task.parent.empty()) row.set_pod(task.parent);
    if (level_ == Level::thread) {
      row.set_tid(task.tid);
      row.set_process(task.parent);
    }
  }

 private:
  struct Task {
    std::uint32_t pid = 0;
    std::uint32_t tid = 0;
    std::string name;
    std::string parent;  // a thread's process, or a container's pod
    std::string client;  // as TopRow.on_behalf_of

    auto operator<=>(const Task&) const = default;
  };

  Task task_of(ThreadId id) const {
    const Thread& thread = catalog_->threads[id];
    const std::string& path = catalog_->labels[thread.cgroup];
    const std::string& process = thread.process_name != kNone
                                     ? catalog_->labels[thread.process_name]
                                     : thread_title(*catalog_, id);
    const auto client = [&](const std::string& name) { return thread.on_behalf ? name : ""; };
    switch (level_) {
      case Level::process:
        return {.pid = with_pids_ ? thread.pid : 0, .name = process, .client = client(path)};
      case Level::thread:
        return {thread.pid, thread.tid, thread_title(*catalog_, id), process, client(path)};
      case Level::comm:
        return {.name = process};
      case Level::cgroup:
        return {.name = path, .client = client(path)};
      case Level::container:
      case Level::pod:
        break;
    }
    const auto [container, pod] = container_titles(*catalog_, thread);
    const std::string& name = level_ == Level::pod ? pod : container;
    // Work for a cgroup outside any container is the host's, like all else that its threads do.
    if (name.starts_with('[')) return {.name = name};
    const bool in_pod = level_ == Level::container && !pod.starts_with('[');
    return {.name = name, .parent = in_pod ? pod : "", .client = client(name)};
  }

  std::string title_of(const Task& task, const Thread& thread) const {
    std::string title = level_ == Level::cgroup ? cgroup_title(task.name) : task.name;
    if (task.client.empty()) return title;
    if (level_ != Level::process && level_ != Level::thread) return title + " (kernel threads)";
    return fmt::format(
        "{} (for {})", title,
        thread.container != kNone ? catalog_->labels[thread.container] : cgroup_title(task.client));
  }

  std::uint32_t number(ThreadId thread) {
    const auto next = static_cast<std::uint32_t>(tasks_.size());
    const auto [entry, added] = numbers_.try_emplace(task_of(thread), next);
    if (added) {
      tasks_.push_back(&entry->first);
      titles_.push_back(title_of(entry->first, catalog_->threads[thread]));
    }
    return entry->second;
  }

  Level level_;
  bool with_pids_ = false;
  const Catalog* catalog_ = nullptr;
  std::map<Task, std::uint32_t> numbers_;
  std::vector<const Task*> tasks_{nullptr};
  std::vector<std::string> titles_{std::string()};  // as tasks_
  std::vector<std::uint32_t> by_thread_;
};

}  // namespace

std::unique_ptr<Grouping> make_task_grouping(std::string_view by) {
  using enum ByTask::Level;
  for (const auto& [name, level] : {std::pair("process", process),
                                    {"thread", thread},
                                    {"comm", comm},
                                    {"cgroup", cgroup},
                                    {"container", container},
                                    {"pod", pod}}) {
    if (by == name) return std::make_unique<ByTask>(level);
  }
  return nullptr;
}

}  // namespace kheat
