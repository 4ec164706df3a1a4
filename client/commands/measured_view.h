#pragma once

#include "client/cli/invocation.h"
#include "client/connection/tracing.h"

namespace kheat {

// As Invocation::show(), for a command that takes kMeasure.
template <typename Answer, typename Format>
int show_measure(Invocation& invocation, const Message& request, Format format) {
  start_measure(invocation);
  invocation.announce_wait();
  Answer answer;
  invocation.stream(request, answer, [&] {
    check_measure(invocation, answer.coverage().measure());
    invocation.print_answer(invocation.json() ? to_json(answer) : format(answer));
  });
  return 0;
}

}  // namespace kheat
