#include "client/cli/command.h"
#include "client/cli/invocation.h"
#include "client/output/coverage.h"
#include "client/output/profile_tables.h"

namespace kheat {
namespace {

std::string format_modules(const v1::ModulesAnswer& answer) {
  if (answer.rows().empty()) {
    return framed(answer.coverage(), "No sample that matches was taken in the kernel.\n");
  }
  return framed(answer.coverage(),
                modules_table(answer, wall_now()).text() + omitted_note(answer.omitted()));
}

int run_modules(Invocation& invocation) {
  auto request = invocation.request<v1::ModulesRequest>();
  request.set_limit(invocation.limit(30));
  request.set_trend_steps(invocation.json() ? 0 : 10);
  return invocation.show<v1::ModulesAnswer>(request, format_modules);
}

Command modules_command() {
  return {
      .name = "modules",
      .summary = "What each kernel module and BPF program costs",
      .details =
          "CHARGED is a module's own code and the core kernel work that it asks for; the "
          "column adds up to all kernel time. SELF is its own code alone, and TOTAL is the "
          "time in which it is anywhere on the stack. 100% is one CPU.",
      .takes = kView,
      .examples = {{"kheat modules", "the last 10 s"},
                   {"kheat modules --since 03:00 --until 03:10 --context softirq",
                    "what was busy in soft interrupts last night"}},
      .run = run_modules,
  };
}

const Registered<Command> kModulesCommand{modules_command};

}  // namespace
}  // namespace kheat
