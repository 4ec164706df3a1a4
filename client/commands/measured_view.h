#pragma once

#include "client/cli/invocation.h"
#include "client/connection/tracing.h"

namespace kheat {

// As Invocation::show(), for a command that takes kMeasure.
template <typename Answer, typename Format>
int show_measure(Invocation& invocation, const Message& request, Format format) {
  start_measure(invocation);
  return invocation.show<Answer>(request, format, [&](const Answer& answer) {
    check_measure(invocation, answer.coverage().measure());
  });
}

}  // namespace kheat
