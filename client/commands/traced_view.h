#pragma once

#include <optional>
#include <string>

#include "client/cli/invocation.h"
#include "client/connection/tracing.h"
#include "client/output/output.h"
#include "client/output/trace_tables.h"
#include "proto/json.h"

namespace kheat {

// As Invocation::show(), but a range in which the trace was off is an error, and never a table of
// zeros. A follower is told so for each such stretch.
template <typename Answer>
int show_trace(Invocation& invocation, const std::string& trace, const Message& request,
               std::string (*format)(const Answer&), std::optional<Nanos> threshold = {}) {
  start_traces(invocation, {trace}, threshold);
  if (invocation.follow()) return invocation.show<Answer>(request, format);
  invocation.announce_wait();
  const auto answer = invocation.ask<Answer>(request);
  if (answer.tracing().seconds() <= 0) throw not_traced(trace, invocation.recorded());
  print(invocation.json() ? to_json(answer) : format(answer));
  return 0;
}

}  // namespace kheat
