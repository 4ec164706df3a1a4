#include <algorithm>

#include "daemon/export/html/browse.h"
#include "daemon/helper/client/lister.h"
#include "daemon/query/engine/hosts.h"
#include "daemon/service/ranges/ranges.h"
#include "daemon/service/running_daemon.h"
#include "daemon/service/serve_view.h"
#include "daemon/service/services.h"

namespace kheat {
namespace {

// The part of a range that the archive has. Its times are the windows' own stamps, as the page
// shows them.
TimeRange part_kept(const v1::Range& range, const Archive& archive) {
  // A page asks for the time that it shows, which is none before the first window.
  v1::Range checked = range;
  if (range.since_unix_ns() == range.until_unix_ns()) checked.clear_until_unix_ns();
  check_range(checked);
  const WallTime now = wall_now();
  const TimeRange extent = archive.extent().value_or(TimeRange{now, now});
  const auto inside = [&](WallTime time) { return std::clamp(time, extent.from, extent.to); };
  const WallTime to =
      range.has_until_unix_ns() ? inside(wall_from_ns(range.until_unix_ns())) : extent.to;
  if (range.has_since_unix_ns()) return {inside(wall_from_ns(range.since_unix_ns())), to};
  return {range.has_last_ns() ? inside(to - Nanos(range.last_ns())) : extent.from, to};
}

void send_page(RunningDaemon& daemon, const v1::PageRequest& request, TimeRange range, Call& call) {
  const auto input_over = [&](TimeRange over) {
    return on_hosts({daemon.archive(), over, [&daemon] { return daemon.loaded_images(); },
                     [&call] { return call.cancelled(); }},
                    request.filter());
  };
  const QueryInput input = input_over(range);
  const code::Caller caller = caller_of(call.peer());
  // A report is passed on, so its code comes only from files that everyone may read.
  ExportOptions options{
      .list =
          code::lister_for(request.part() == "report" ? code::Caller{} : caller, input.cancelled),
      .add_marks = [&](ReportParts& parts) { daemon.add_report_parts(call.peer(), parts); },
      .locate = code::locator_for(caller, input.cancelled)};
  if (request.has_before()) {
    options.before.emplace(input_over(part_kept(request.before(), daemon.archive())));
  }
  call.send(page_view(request, input, options));
}

}  // namespace

// Unlike serve_view(), it never waits for time to come, holds a trace or samples an isolated CPU.
void serve_pages(RunningDaemon& daemon) {
  daemon.router().on<v1::PageRequest>(
      [&daemon](const v1::PageRequest& request, const CallPtr& call) {
        const TimeRange range = part_kept(request.range(), daemon.archive());
        // Only a live page asks for "the last" so long.
        if (request.range().has_last_ns()) note_watcher(daemon);
        const Nanos length = request.has_before() ? kDay : range.to - range.from;
        daemon.router().proceed(
            call, lane_for(request.part() == "page" ? Effort::none : Effort::stacks, length),
            [&daemon, request, range, call] { send_page(daemon, request, range, *call); });
      });
}

}  // namespace kheat
