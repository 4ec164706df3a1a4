#include "client/output/export.h"
#include "client/cli/invocation.h"
#include "client/commands/commands.h"
#include "common/text.h"
#include "kheat/v1/profile.pb.h"

namespace kheat {
namespace {

int run_export(Invocation& invocation) {
  auto request = invocation.request<v1::ExportRequest>();
  request.set_format(export_format(invocation));
  request.set_by(invocation.value("--by"));
  request.set_title(valid_utf8(invocation.value("--title")));
  return save_export(invocation, request);
}

}  // namespace

Command export_command() {
  return {
      .name = "export",
      .summary = "Write the samples for other tools, or as a report for people",
      .details =
          "html is one file that opens offline, with a summary, a flame graph, call trees, "
          "annotated code and a timeline. svg is a flame graph, which zooms and searches in a "
          "browser. folded is one line per stack, for other tools. "
          "pprof is for go tool pprof and its kin.\n\n"
          "With --off-cpu the file holds the time that threads waited, as kheat latency traces "
          "it. Folded lines count microseconds of any --measure but cpu, or events.",
      .takes = kRange | kMeasure | kInline | kFilters | kWorkload,
      .options = {{"--format",
                   "FORMAT",
                   "by default what FILE ends in, or else folded",
                   {"folded", "pprof", "html", "svg"}},
                  {"--by",
                   "WHAT",
                   "what a folded line or a flame starts with, in place of its thread",
                   {"module", "subsystem", "syscall", "process", "cgroup", "container", "pod",
                    "context", "host"}},
                  {"--output", "FILE", "write here, and not to standard output", {}, 'o'},
                  {"--title", "TEXT", "the heading of an HTML report or a flame graph"}},
      .examples = {{"kheat export --since 03:00 --until 03:10 -o night.html",
                    "a report to attach to a ticket"},
                   {"kheat export --since 5m -o flame.svg", "a flame graph of the last 5 minutes"},
                   {"kheat export --off-cpu --for 30s -o waits.html", "an off-CPU flame graph"}},
      .run = run_export,
  };
}

}  // namespace kheat
