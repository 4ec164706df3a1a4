#include "client/connection/tracing.h"

#include <unistd.h>

#include "client/cli/invocation.h"
#include "client/output/output.h"
#include "common/error.h"
#include "common/text.h"
#include "kheat/v1/trace.pb.h"

namespace kheat {
namespace {

void ask_for_traces(Invocation& invocation, const v1::TraceRequest& request) {
  if (invocation.recorded()) return;
  const bool waits_unasked = invocation.range().ByteSizeLong() == 0 && isatty(STDERR_FILENO) != 0;
  if (invocation.workload().empty() && !waits_unasked) return;
  const bool has_past = invocation.connection().ask<v1::TraceAnswer>(request).always();
  if (waits_unasked && !has_past) tell("Tracing for 10 s. Ctrl-C answers sooner.");
}

}  // namespace

void start_traces(Invocation& invocation, const std::vector<std::string>& traces,
                  std::optional<Nanos> threshold) {
  v1::TraceRequest request;
  for (const std::string& trace : traces) request.add_traces(trace);
  if (threshold) request.set_threshold_ns(threshold->count());
  for (const std::string& name : invocation.events()) request.add_events(name);
  if (!traces.empty() || !request.events().empty()) ask_for_traces(invocation, request);
}

void start_measure(Invocation& invocation) {
  v1::TraceRequest request;
  request.set_measure(invocation.measure());
  for (const std::string& name : invocation.events()) request.add_events(name);
  if (request.measure().empty() && invocation.has("--all")) {
    throw UsageError("--all needs --off-cpu", "it is about waits",
                     "add --off-cpu, or leave it out");
  }
  // A comparison has ranges of its own, and runs no command.
  if (!request.measure().empty() && !invocation.has("--before")) {
    ask_for_traces(invocation, request);
  }
}

void check_measure(const Invocation& invocation, const std::string& answered) {
  // A recording may have an event in another spelling.
  if (invocation.measure().empty() || !answered.empty()) return;
  throw Error("cannot show " + printable(invocation.measure()),
              "the kheatd that is running is older than this kheat, and knows only CPU time here",
              "restart it: systemctl restart kheatd");
}

}  // namespace kheat
