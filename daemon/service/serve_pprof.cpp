// /debug/pprof/profile, which Parca, Alloy and `go tool pprof` scrape.
#include <fmt/format.h>

#include "common/error.h"
#include "common/text.h"
#include "daemon/export/pprof.h"
#include "daemon/service/running_daemon.h"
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
                        call->respond("application/octet-stream", scraped_pprof(input));
                      });
}

}  // namespace

void serve_pprof(RunningDaemon& daemon) {
  daemon.on_http("/debug/pprof/profile",
                 [&daemon](const HttpRequest& request, const std::shared_ptr<HttpCall>& call) {
                   answer_pprof(daemon, request, call);
                 });
}

}  // namespace kheat
