#include "daemon/query/engine/wait_selection.h"

#include "daemon/model/trace_keys.h"

namespace kheat {
namespace {

bool may_be_parked(const TableKey& key) {
  return (key.flags & (kWaitThroughout | kWaitQueued | kWaitUninterruptible)) == kWaitThroughout;
}

}  // namespace

WaitSelection::WaitSelection(const QueryInput& input, const v1::Filter& filter, RowFilter& rows) {
  refuse_options_beyond(filter, kWaits);
  const auto note = [&](const Window& window, const MeasureTable& table) {
    last_end_ = window.end;
    for (const TableRow& row : table.rows) {
      const Thread& thread = window.catalog->threads[row.key.thread];
      if (!may_be_parked(row.key)) stirring_.emplace(thread.pid, thread.tid);
    }
  };
  scanned_ = scan_trace(input, kWaits, rows, {.threads = true}, note);
  hides_parked_ = !scanned_.coverage.scoped() && filter.pids().empty() && filter.comms().empty() &&
                  filter.cgroups().empty() && filter.containers().empty() &&
                  filter.pods().empty() && filter.modules().empty() && filter.functions().empty();
}

// A rolled-up window, which has no thread ids, also holds the pieces of waits that ended in it.
bool WaitSelection::is_unfinished(const TableKey& key, const Window& window) const {
  return (key.flags & kWaitOngoing) != 0 && window.end == last_end_ &&
         window.catalog->threads[key.thread].tid != 0;
}

bool WaitSelection::is_idle(const TableKey& key, const Catalog& catalog) const {
  if ((key.flags & kWaitIdle) != 0) return true;
  const Thread& thread = catalog.threads[key.thread];
  // Where history has dropped the thread, nothing tells a parked one from its busy sibling.
  return hides_parked_ && may_be_parked(key) &&
         (thread.tid == 0 || !stirring_.contains({thread.pid, thread.tid}));
}

bool matches_wait(const RowFilter& filter, const TableKey& key) {
  return filter.matches_thread(key.thread) && filter.matches_code(key) &&
         filter.matches_cpu(key.cpu);
}

}  // namespace kheat
