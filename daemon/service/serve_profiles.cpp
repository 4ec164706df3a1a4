#include "daemon/export/export.h"
#include "daemon/helper/client/lister.h"
#include "daemon/query/findings/why.h"
#include "daemon/query/views/views.h"
#include "daemon/service/running_daemon.h"
#include "daemon/service/serve_view.h"
#include "daemon/service/services.h"

namespace kheat {
namespace {

v1::TopAnswer top_for(const v1::TopRequest& request, const QueryInput& input, const Peer& peer) {
  return view_with_source(input, request.filter(), request.by(),
                          code::locator_for(caller_of(peer), input.cancelled),
                          [&](const QueryInput& in) { return top_view(request, in); });
}

v1::TreeAnswer tree_for(const v1::TreeRequest& request, const QueryInput& input, const Peer& peer) {
  return view_with_source(input, request.filter(), {},
                          code::locator_for(caller_of(peer), input.cancelled),
                          [&](const QueryInput& in) { return tree_view(request, in); });
}

}  // namespace

void serve_profiles(RunningDaemon& daemon) {
  serve_view<v1::WhyRequest>(daemon, why_view, {Effort::stacks});
  serve_view<v1::TopRequest>(daemon, top_for);
  serve_view<v1::ModulesRequest>(daemon, modules_view);
  serve_view<v1::TreeRequest>(daemon, tree_for, {Effort::stacks});
  serve_view<v1::EventsRequest>(daemon, events_view, {.usual = kDay, .shows_samples = false});
  const auto export_for = [&daemon](const v1::ExportRequest& request, const QueryInput& input,
                                    const Peer& peer) {
    // A report is passed on, so its code comes only from files that everyone may read.
    return export_view(
        request, input,
        {.list = code::lister_for({}, input.cancelled),
         .add_marks = [&](ReportParts& parts) { daemon.add_report_parts(peer, parts); },
         .locate = code::locator_for(caller_of(peer), input.cancelled)});
  };
  serve_view<v1::ExportRequest>(daemon, export_for, {Effort::stacks});
}

}  // namespace kheat
