#include <fmt/core.h>

#include "common/text.h"
#include "daemon/export/export.h"
#include "daemon/helper/client/lister.h"
#include "daemon/query/views/views.h"
#include "daemon/service/running_daemon.h"
#include "daemon/service/services.h"

namespace kheat {
namespace {

// As Go's own handler, whose clients expect it.
constexpr unsigned kUsualPprofSeconds = 30;
constexpr unsigned kMostPprofSeconds = 300;

void answer_export(RunningDaemon& daemon, const v1::ExportRequest& request, const QueryInput& input,
                   Call& call) {
  // A report is passed on, so its code comes only from files that everyone may read.
  ExportOptions options{.list = code::lister_for({}, input.cancelled)};
  options.add_parts = [&](ReportParts& parts) { daemon.add_report_parts(call.peer(), parts); };
  call.send(export_view(request, input, options));
}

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
                        v1::ExportAnswer answer = export_pprof({}, input, Measure::cpu);
                        call->respond("application/octet-stream",
                                      std::move(*answer.mutable_content()));
                      });
}

}  // namespace

void serve_profiles(RunningDaemon& daemon) {
  daemon.serve_view<v1::TopRequest>(top_view, Effort::table);
  daemon.serve_view<v1::ModulesRequest>(modules_view, Effort::table);
  daemon.serve_view<v1::TreeRequest>(tree_view, Effort::stacks);
  daemon.serve_view<v1::EventsRequest>(events_view, Effort::table, kDay);
  daemon.router().on<v1::ExportRequest>([&daemon](const v1::ExportRequest& request, CallPtr call) {
    daemon.answer_range(request.range(), kUsualRange, Effort::stacks, std::move(call),
                        [&daemon, request](const QueryInput& input, Call& to) {
                          answer_export(daemon, request, input, to);
                        });
  });
  daemon.on_http("/debug/pprof/profile",
                 [&daemon](const HttpRequest& request, const std::shared_ptr<HttpCall>& call) {
                   answer_pprof(daemon, request, call);
                 });
}

}  // namespace kheat
