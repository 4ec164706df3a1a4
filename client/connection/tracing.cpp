#include "client/connection/tracing.h"

#include <unistd.h>

#include "client/cli/invocation.h"
#include "client/output/output.h"
#include "kheat/v1/trace.pb.h"

namespace kheat {

void start_traces(Invocation& invocation, const std::vector<std::string>& traces,
                  std::optional<Nanos> threshold) {
  if (traces.empty() || invocation.recorded()) return;
  const bool waits_unasked = invocation.range().ByteSizeLong() == 0 && isatty(STDERR_FILENO) != 0;
  if (invocation.workload().empty() && !waits_unasked) return;

  v1::TraceRequest request;
  for (const std::string& trace : traces) request.add_traces(trace);
  if (threshold) request.set_threshold_ns(threshold->count());
  const bool has_past = invocation.connection().ask<v1::TraceAnswer>(request).always();
  if (waits_unasked && !has_past) tell("Tracing for 10 s. Ctrl-C answers sooner.");
}

}  // namespace kheat
