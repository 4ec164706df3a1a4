#include "daemon/kernel/sampling/thread_renames.h"

#include <iterator>

namespace kheat {
namespace {

constexpr std::size_t kMostRenames = 16384;

}  // namespace

void ThreadRenames::add(const Renamed& rename) {
  if (names_.size() < kMostRenames) {
    names_[{rename.tid, rename.time}] = rename.name;
  } else {
    incomplete_ = true;
  }
}

void ThreadRenames::take(const SideBandBatch& batch) {
  for (const Renamed& rename : batch.renames) add(rename);
  for (const ProcessEvent& event : batch.processes) {
    if (const auto* exec = std::get_if<Execed>(&event.what)) {
      add({event.time, event.tid, to_task_name(exec->name)});
    }
  }
  incomplete_ |= batch.processes_lost_since.has_value();
}

void ThreadRenames::correct(std::uint32_t tid, MonoTime time, TaskName& name) const {
  const auto later = names_.upper_bound({tid, time});
  const bool renamed_before = later != names_.begin() && std::prev(later)->first.first == tid;
  const bool renamed_later = later != names_.end() && later->first.first == tid;
  if (incomplete_ || (renamed_later && !renamed_before)) {
    name = to_task_name(kUnknownName);
  } else if (renamed_before) {
    name = std::prev(later)->second;
  }
}

void ThreadRenames::correct(std::span<RawRow> rows) const {
  for (RawRow& row : rows) {
    if (!row.names_are_borrowed) continue;
    const TaskName borrowed = row.thread.name;
    correct(row.thread.tid, row.stack.span.first, row.thread.name);
    if (row.thread.name != borrowed) row.thread.rest_of_name = {};
    correct(row.thread.process.pid, row.stack.span.first, row.thread.process_name);
  }
}

void ThreadRenames::forget_before(MonoTime time) {
  std::erase_if(names_, [&](const auto& entry) { return entry.first.second < time; });
  incomplete_ = false;
}

}  // namespace kheat
