#include "daemon/query/findings/parts.h"

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "common/source_place.h"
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
  return std::ranges::any_of(
      std::array{"raw_", "down_", "up_", "mutex_", "rt_", "rwsem_", "rwbase_", "rtlock_", "pv_"},
      [&](std::string_view prefix) { return name.starts_with(prefix); });
}

[[gnu::always_inline]] inline void add_at(std::vector<std::int64_t>& times, std::uint32_t id,
                                          const Row& row) {
  if (id >= times.size()) times.resize(2 * std::size_t{id} + 1);
  times[id] += row.weight.value;
}

// Calls `visit(id, time)` for each id that has any, and leaves none.
template <typename Visit>
void take_each(std::vector<std::int64_t>& times, Visit visit) {
  for (std::uint32_t id = 0; id < times.size(); ++id) {
    if (times[id] != 0) visit(id, times[id]);
  }
  times.clear();
}

v1::Share function_share(const Catalog& catalog, FunctionId id) {
  const Function& function = catalog.functions[id];
  v1::Share share;
  share.set_name(catalog.display_name(id));
  share.set_module(catalog.images[function.image].name);
  if (function.language == Language::native) return share;
  share.set_kind(std::string(frame_kind(function.language)));
  share.set_file(catalog.labels[function.file]);
  share.set_line(static_cast<std::uint32_t>(function.offset));
  return share;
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
  if (in_kernel(row.context)) add_at(works_, row.work, row);
  if (is_interrupt(row.context) && is_bystander(catalog, row)) {
    const Thread& thread = catalog.threads[row.thread];
    if (thread.pid != 0 || catalog.labels[thread.process_name] != "idle") {
      add_at(hosts_, row.thread, row);
    }
    return;
  }
  add_at(doers_, row.thread, row);
  if (row.context != Context::kthread && row.context != Context::softirq) {
    add_at(hosts_, row.thread, row);
  }
}

void Parts::leave(const Catalog& catalog) {
  take_each(doers_, [&](ThreadId thread, std::int64_t time) { doers.add(catalog, thread, time); });
  take_each(hosts_, [&](ThreadId thread, std::int64_t time) { hosts.add(catalog, thread, time); });
  take_each(works_, [&](WorkId id, std::int64_t time) {
    const Work& work = catalog.works[id];
    lacks_owners = lacks_owners || work.subsystem == Subsystem::unknown;
    if (work.subsystem != Subsystem::unknown) {
      subsystems[std::string(name_of(work.subsystem))] += time;
    }
    syscalls[catalog.labels[work.entry]] += time;
    signs[work.signs] += time;
  });
}

void StackParts::add(const Catalog& catalog, const Row& row) {
  std::uint32_t& place = places_(row.stack, 0);
  if (place == 0) {
    stacks_.emplace_back(row.stack, 0);
    place = static_cast<std::uint32_t>(stacks_.size());
  }
  stacks_[place - 1].second += row.weight.value;
  script_lines_.add(catalog, row);
}

void StackParts::leave(const Catalog& catalog) {
  script_lines_.leave(catalog);
  if (stacks_.empty()) return;
  places_.clear();
  std::vector<std::optional<bool>> shows(catalog.functions.size());
  std::vector<std::int64_t> leaves(shows.size());
  std::vector<std::int64_t> outermosts(shows.size());
  std::vector<std::int64_t> takers(shows.size());
  for (const auto& [stack, time] : std::exchange(stacks_, {})) {
    leaves[catalog.function_of(stack)] += time;
    if (signs_ == 0) continue;
    FunctionId outermost = kNone;
    FunctionId taker = kNone;
    walk_kernel_work(catalog, stack, [&](FunctionId id, FrameRole /*role*/) {
      const std::string& name = catalog.functions[id].name;
      if (!shows[id].has_value()) shows[id] = (signs_of(name) & signs_) != 0;
      if (shows[id] == true) {
        outermost = id;
        taker = kNone;
      } else if (outermost != kNone && taker == kNone && !is_lock_code(name)) {
        taker = id;
      }
      return true;
    });
    outermosts[outermost] += time;
    takers[taker] += time;
  }
  // [other] stands for functions that history has folded away.
  const auto name_each = [&](std::vector<std::int64_t>& times, TimeByName& named) {
    take_each(times, [&](FunctionId id, std::int64_t time) {
      if (id == kNone || catalog.functions[id].name == kOtherName) return;
      v1::Share share = function_share(catalog, id);
      const std::string name = name_with_place(share);
      named[name] += time;
      functions_.try_emplace(name, std::move(share));
    });
  };
  name_each(leaves, running_);
  name_each(outermosts, showing);
  name_each(takers, lockers);
}

void StackParts::list_functions(Nanos covered, Shares& shares) const {
  list_heaviest(running_, covered, shares);
  for (v1::Share& share : shares) share.MergeFrom(functions_.at(share.name()));
}

void StackParts::list_script_lines(Nanos covered, ScriptLineTally::Lines& lines) const {
  script_lines_.list(
      kMostShares, [&](std::int64_t time) { return ratio(Nanos(time), covered); }, lines);
}

}  // namespace kheat
