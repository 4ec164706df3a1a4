#include <fmt/format.h>

#include "common/text.h"
#include "daemon/export/export.h"
#include "daemon/helper/client/lister.h"
#include "daemon/query/findings/why.h"
#include "daemon/query/views/views.h"
#include "daemon/service/running_daemon.h"
#include "daemon/service/serve_view.h"
#include "daemon/service/services.h"

namespace kheat {
namespace {

// The default of Go's own handler, which pprof clients expect.
constexpr unsigned kUsualPprofSeconds = 30;
constexpr unsigned kMostPprofSeconds = 300;

v1::Range pprof_range(const HttpRequest& request) {
  const auto given = request.query.find("seconds");
  const std::optional<unsigned> seconds = given == request.query.end() || given->second.empty()
                                              ? kUsualPprofSeconds
                                              : parse_integer<unsigned>(given->second);
  if (!seconds || *seconds == 0 || *seconds > kMostPprofSeconds) {
    throw UsageError("cannot profile for that long",
                     fmt::format("seconds is a whole number from 1 to {}", kMostPprofSeconds));
  }
  v1::Range range;
  range.set_for_ns((*seconds * kSecond).count());
  return range;
}

void answer_pprof(RunningDaemon& daemon, const HttpRequest& request,
                  const std::shared_ptr<HttpCall>& call) {
  daemon.answer_range(pprof_range(request), kUsualRange, Effort::stacks, call,
                      [call](const QueryInput& input, Call&) {
                        v1::ExportAnswer answer = export_pprof({}, input);
                        call->respond("application/octet-stream",
                                      std::move(*answer.mutable_content()));
                      });
}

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
         .add_parts = [&](ReportParts& parts) { daemon.add_report_parts(peer, parts); },
         .locate = code::locator_for(caller_of(peer), input.cancelled)});
  };
  serve_view<v1::ExportRequest>(daemon, export_for, {Effort::stacks});
  daemon.on_http("/debug/pprof/profile",
                 [&daemon](const HttpRequest& request, const std::shared_ptr<HttpCall>& call) {
                   answer_pprof(daemon, request, call);
                 });
}

}  // namespace kheat
