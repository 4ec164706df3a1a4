#include "daemon/query/findings/parts.h"

#include <algorithm>
#include <array>
#include <vector>

#include "daemon/model/charging.h"
#include "daemon/model/frame_roles.h"
#include "daemon/model/owner.h"
#include "daemon/model/signs.h"
#include "daemon/query/engine/limit.h"

namespace kheat {
namespace {

constexpr std::uint32_t kMostShares = 5;
constexpr std::int64_t kLightestShare = 20;

bool is_lock_code(std::string_view function) {
  const std::string_view name =
      function.substr(std::min(function.find_first_not_of('_'), function.size()));
  return std::ranges::any_of(std::array{"raw_", "down_", "up_", "mutex_", "rt_", "rwsem_", "pv_"},
                             [&](std::string_view prefix) { return name.starts_with(prefix); });
}

void add_own_share(const TimeByName& part, const TimeByName& whole, Shares& shares) {
  for (v1::Share& share : shares) {
    share.set_of_own_time(ratio(Nanos(part.at(share.name())), Nanos(whole.at(share.name()))));
  }
}

}  // namespace

std::pair<std::string, std::int64_t> heaviest(const TimeByName& times) {
  const auto most = std::ranges::max_element(times, {}, &TimeByName::value_type::second);
  if (most == times.end()) return {};
  return *most;
}

void list_heaviest(const TimeByName& times, Nanos covered, Shares& shares) {
  std::vector<std::pair<std::string, std::int64_t>> ranked(times.begin(), times.end());
  keep_first(ranked, kMostShares, [](const auto& a, const auto& b) { return a.second > b.second; });
  for (const auto& [name, time] : ranked) {
    if (time <= ranked.front().second / kLightestShare) break;
    v1::Share& share = *shares.Add();
    share.set_name(name);
    share.set_cores(ratio(Nanos(time), covered));
  }
}

void TaskTimes::add(const Catalog& catalog, ThreadId id, std::int64_t time) {
  const Thread& thread = catalog.threads[id];
  const std::string& name = catalog.labels[thread.process_name];
  const std::string& cgroup = catalog.labels[thread.cgroup];
  processes_[name] += time;
  cgroups_[cgroup] += time;
  Process& process = details_.try_emplace(name, Process{thread.pid}).first->second;
  if (process.pid != thread.pid) process.pid = 0;
  process.cgroups[cgroup] += time;
}

void TaskTimes::list_processes(Nanos covered, Shares& shares, const TaskTimes* all) const {
  list_heaviest(processes_, covered, shares);
  for (v1::Share& share : shares) {
    const Process& process = details_.at(share.name());
    if (process.pid != 0) share.set_pid(process.pid);
    share.set_cgroup(heaviest(process.cgroups).first);
  }
  if (all != nullptr) add_own_share(processes_, all->processes_, shares);
}

void TaskTimes::list_cgroups(Nanos covered, Shares& shares, const TaskTimes* all) const {
  list_heaviest(cgroups_, covered, shares);
  if (all != nullptr) add_own_share(cgroups_, all->cgroups_, shares);
}

void Parts::add(const Catalog& catalog, const Row& row) {
  weight += row.weight;
  const bool interrupted = is_bystander(catalog, row);
  if (!interrupted) doers_[row.thread] += row.weight.value;
  const bool is_idle = catalog.labels[catalog.threads[row.thread].process_name] == "idle" &&
                       catalog.threads[row.thread].pid == 0;
  if (interrupted ? !is_idle : row.context != Context::kthread && row.context != Context::softirq) {
    hosts_[row.thread] += row.weight.value;
  }
  if (in_kernel(row.context)) works_[row.work] += row.weight.value;
}

void Parts::leave(const Catalog& catalog) {
  for (const auto& [thread, time] : std::exchange(doers_, {})) doers.add(catalog, thread, time);
  for (const auto& [thread, time] : std::exchange(hosts_, {})) hosts.add(catalog, thread, time);
  for (const auto& [id, time] : std::exchange(works_, {})) {
    const Work& work = catalog.works[id];
    subsystems[std::string(name_of(work.subsystem))] += time;
    syscalls[catalog.labels[work.entry]] += time;
    signs[work.signs] += time;
  }
}

void StackParts::leave(const Catalog& catalog) {
  std::map<FunctionId, bool> shows;
  for (const auto& [stack, weight] : std::exchange(stacks_, {})) {
    const std::int64_t time = weight;
    const std::string running = catalog.display_name(catalog.function_of(stack));
    if (running != kOtherName) {
      running_[running] += time;
      modules_[running] = catalog.images[catalog.image_of(stack)].name;
    }
    FunctionId outermost = kNone;
    FunctionId locker = kNone;
    walk_kernel_work(catalog, stack, [&](FunctionId id, FrameRole /*role*/) {
      const std::string& name = catalog.functions[id].name;
      const auto [known, is_new] = shows.try_emplace(id);
      if (is_new) known->second = (signs_of(name) & signs_) != 0;
      if (known->second) {
        outermost = id;
        locker = kNone;
      } else if (outermost != kNone && locker == kNone && !is_lock_code(name)) {
        locker = id;
      }
      return true;
    });
    if (outermost != kNone) showing[catalog.display_name(outermost)] += time;
    if (locker != kNone) lockers[catalog.display_name(locker)] += time;
  }
}

void StackParts::list_functions(Nanos covered, Shares& shares) const {
  list_heaviest(running_, covered, shares);
  for (v1::Share& share : shares) share.set_module(modules_.at(share.name()));
}

}  // namespace kheat
