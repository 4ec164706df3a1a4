#include "client/cli/invocation.h"
#include "client/commands/commands.h"
#include "client/commands/measured_view.h"
#include "client/output/coverage.h"
#include "client/output/profile_tables.h"
#include "client/output/topics.h"
#include "client/tui/live_view.h"

namespace kheat {
namespace {

std::string format_top(const v1::TopAnswer& answer, const v1::Filter& filter) {
  const Topics topics = topics_of(answer, filter);
  if (answer.rows().empty()) {
    return framed(answer.coverage(), nothing_matched(answer.coverage()), topics);
  }
  return framed(
      answer.coverage(),
      top_table(answer, wall_now()).text() + omitted_note(answer.omitted()) + top_note(answer),
      topics);
}

int run_top(Invocation& invocation) {
  const std::string by = invocation.value("--by");
  if (invocation.value("--sort") == "charged" && by != "module" && by != "line") {
    throw UsageError("cannot sort by charged time", "only modules and lines are charged",
                     "add --by module");
  }
  if (wants_live_view(invocation)) return run_live_view(invocation);
  auto request = invocation.request<v1::TopRequest>();
  request.set_by(by);
  // Modules and lines are sorted by charged time by default.
  if (invocation.value("--sort") != "charged") request.set_sort(invocation.value("--sort"));
  request.set_limit(invocation.limit(20));
  return show_measure<v1::TopAnswer>(invocation, request, [&](const v1::TopAnswer& answer) {
    return format_top(answer, request.filter());
  });
}

}  // namespace

Command top_command() {
  return {
      .name = "top",
      .summary = "Hotspots: the functions, modules or processes that use most CPU",
      .details =
          "On a terminal this is a live view, in which ? lists the keys. In a pipe, or with "
          "--plain, --for, --follow, --limit, --json, --event, --measure, --inline, --by line or a "
          "command to run, it prints one table.\n\n"
          "SELF is the time in which a function was running, and TOTAL the time in which it "
          "was anywhere on the stack. 100% is one CPU. The default range is the last 10 s.\n\n"
          "With --off-cpu, SELF is the time of the waits that a function asked for, 100% is one "
          "thread's time, and the default range is the next 10 s unless waits are always "
          "traced.\n\n"
          "With --event, the rows are ranked by the first event, and any others are counted beside "
          "it. With cycles and instructions, IPC is instructions per cycle.",
      .takes = kView | kMeasure | kInline,
      .options = {{"--by",
                   "WHAT",
                   "what a row is",
                   {"function", "line", "module", "subsystem", "syscall", "process", "thread",
                    "comm", "cgroup", "container", "pod", "cpu", "context", "host"}},
                  {"--sort", "COLUMN", "what orders the rows", {"self", "total", "charged"}},
                  {"--plain", "", "print a table, on a terminal too"}},
      .examples = {{"kheat top --kernel --since 5m", "the kernel's hotspots in the last 5 minutes"},
                   {"kheat top --by process --module xfs", "the processes behind a module's work"},
                   {"kheat top --by syscall --subsystem memory",
                    "the calls behind memory management"},
                   {"kheat top --by line --module xfs", "the script lines behind a module's work"},
                   {"kheat top --by host --module xfs --file *.kheat",
                    "which host a module costs most"},
                   {"kheat top --off-cpu --comm postgres", "where a database waits"},
                   {"sudo kheat top -e page-faults --by process", "who faults"},
                   {"sudo kheat --standalone top -- make -j8", "one command and its children"}},
      .run = run_top,
  };
}

}  // namespace kheat
