#include "daemon/query/engine/wait_selection.h"

#include "daemon/model/traced.h"

namespace kheat {
namespace {

bool may_be_parked(const TimedKey& key) {
  return (key.flags & (kWaitThroughout | kWaitQueued | kWaitUninterruptible)) == kWaitThroughout;
}

}  // namespace

WaitSelection::WaitSelection(const QueryInput& input, const v1::Filter& filter) {
  refuse_options_beyond(filter, kByModule | kByThread | kByCpu, "waits");
  RowFilter rows(filter);
  const auto note = [&](const Window& window, const TimedTable& table) {
    last_end_ = window.end;
    for (const TimedRow& row : table.rows) {
      const Thread& thread = window.catalog->threads[row.key.thread];
      if (!may_be_parked(row.key)) stirring_.emplace(thread.pid, thread.tid);
    }
  };
  scanned_ = scan_trace(input, Trace::waits, rows, {.threads = true}, note);
  hides_parked_ = !scanned_.coverage.scoped() && filter.pids().empty() && filter.comms().empty() &&
                  filter.cgroups().empty() && filter.modules().empty();
}

bool WaitSelection::is_idle(const TimedKey& key, const Catalog& catalog) const {
  if ((key.flags & kWaitIdle) != 0) return true;
  const Thread& thread = catalog.threads[key.thread];
  // Where history has dropped the thread, nothing tells a parked one from its busy sibling.
  return hides_parked_ && may_be_parked(key) &&
         (thread.tid == 0 || !stirring_.contains({thread.pid, thread.tid}));
}

bool matches_wait(const RowFilter& filter, const TimedKey& key) {
  return filter.matches_thread(key.thread) && filter.matches_module(key.charged) &&
         filter.matches_cpu(key.cpu);
}

}  // namespace kheat
