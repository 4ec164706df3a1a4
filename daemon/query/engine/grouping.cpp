#include "daemon/query/engine/grouping.h"

#include <fmt/format.h>

#include <map>
#include <string>
#include <tuple>

#include "common/error.h"
#include "common/text.h"
#include "daemon/model/charging.h"
#include "daemon/query/engine/cgroups.h"
#include "daemon/query/engine/names.h"
#include "kheat/v1/profile.pb.h"

namespace kheat {
namespace {

class ByFunction : public Grouping {
 public:
  Needs needs(const QueryInput& /*input*/) override { return {.processes = false, .leaves = true}; }
  void enter(const Catalog& catalog) override {
    catalog_ = &catalog;
    names_.enter(catalog);
  }
  Group group_of(const Row& row) override {
    return names_.symbol_of(catalog_->function_of(row.stack));
  }
  bool on_stacks() const override { return true; }
  void add_totals(const Catalog& catalog, StackTotals& stacks,
                  std::vector<WeightSum>& totals) override {
    std::vector<SymbolId> keys(catalog.functions.size());
    for (FunctionId id = 0; id < keys.size(); ++id) keys[id] = names_.symbol_of(id);
    totals.resize(names_.symbols().size());
    stacks.add_by_function(catalog, keys, totals);
  }
  Label label(Group group) const override {
    const Module& module = names_.module_at(group);
    return {names_.symbols()[group].name, module.name, name_of(module.kind)};
  }
  void add_details(Group group, v1::TopRow& row) const override {
    const std::uint32_t namesakes = names_.symbols()[group].namesakes;
    if (namesakes > 1) row.set_symbols(namesakes);
  }

 private:
  const Catalog* catalog_ = nullptr;
  NameTable names_;
};

class ByModule : public Grouping {
 public:
  Needs needs(const QueryInput& /*input*/) override {
    return {.processes = false, .functions = false, .leaves = true, .grouped_by = kByModule};
  }
  void enter(const Catalog& catalog) override {
    catalog_ = &catalog;
    names_.enter(catalog);
  }
  Group group_of(const Row& row) override {
    return row.context == Context::guest ? kNone : names_.module_of(catalog_->image_of(row.stack));
  }
  bool charges() const override { return true; }
  Group payer_of(const Row& row) override { return names_.module_of(row.charged); }
  bool on_stacks() const override { return true; }
  void add_totals(const Catalog& catalog, StackTotals& stacks,
                  std::vector<WeightSum>& totals) override {
    std::vector<ModuleId> keys(catalog.images.size());
    for (ImageId id = 0; id < keys.size(); ++id) keys[id] = names_.module_of(id);
    totals.resize(names_.modules().size());
    stacks.add_by_image(catalog, keys, totals);
  }
  // Only a guest's time has no module.
  Label label(Group group) const override {
    if (group == kNone) return {kGuestName, kGuestName, name_of(ImageKind::unknown)};
    const Module& module = names_.modules()[group];
    return {module.name, module.name, name_of(module.kind)};
  }

 private:
  const Catalog* catalog_ = nullptr;
  NameTable names_;
};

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

class ByCpu : public Grouping {
 public:
  Needs needs(const QueryInput& input) override {
    require_dimension(input, Dimension::cpu, "--by cpu");
    return {.cpus = true, .processes = false, .functions = false, .grouped_by = kByCpu};
  }
  void enter(const Catalog& /*catalog*/) override {}
  // Rows that history folded into [other] have no CPU.
  Group group_of(const Row& row) override {
    const Group group = row.cpu == kAnyCpu ? kNone : row.cpu + 1U;
    while (names_.size() <= group) names_.push_back(std::to_string(names_.size() - 1));
    return group;
  }
  Label label(Group group) const override { return {names_[group]}; }
  void add_details(Group group, v1::TopRow& row) const override {
    if (group != kNone) row.set_cpu(group - 1);
  }

 private:
  std::vector<std::string> names_{std::string(kOtherName)};
};

class ByContext : public Grouping {
 public:
  Needs needs(const QueryInput& /*input*/) override {
    return {.processes = false, .functions = false, .grouped_by = kByContext};
  }
  void enter(const Catalog& /*catalog*/) override {}
  Group group_of(const Row& row) override { return static_cast<Group>(row.context); }
  Label label(Group group) const override { return {name_of(static_cast<Context>(group))}; }
};

}  // namespace

std::string Grouping::Label::title() const {
  return fmt::format("{}{}", name, interrupted ? " (interrupted)" : "");
}

std::unique_ptr<Grouping> make_grouping(std::string_view by) {
  if (by == "function") return std::make_unique<ByFunction>();
  if (by == "module") return std::make_unique<ByModule>();
  if (by == "process") return std::make_unique<ByTask>(ByTask::Level::process);
  if (by == "thread") return std::make_unique<ByTask>(ByTask::Level::thread);
  if (by == "cgroup") return std::make_unique<ByTask>(ByTask::Level::cgroup);
  if (by == "cpu") return std::make_unique<ByCpu>();
  if (by == "context") return std::make_unique<ByContext>();
  throw UsageError(fmt::format("cannot group by {}", in_quotes(by)), "",
                   "use function, module, process, thread, cgroup, cpu or context");
}

}  // namespace kheat
