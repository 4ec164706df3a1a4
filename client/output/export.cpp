#include "client/output/export.h"

#include <fmt/format.h>

#include "client/connection/tracing.h"
#include "client/output/coverage.h"
#include "client/output/format.h"
#include "client/output/output.h"
#include "common/text.h"
#include "kheat/v1/profile.pb.h"
#include "proto/coverage_notes.h"

namespace kheat {

std::string export_format(const Invocation& invocation) {
  if (invocation.has("--format")) return invocation.value("--format");
  const std::string path = lower_case(invocation.value("--output"));
  if (path.ends_with(".html") || path.ends_with(".htm")) return "html";
  if (path.ends_with(".svg")) return "svg";
  for (const std::string_view suffix : {".pprof", ".pb", ".pb.gz", ".pprof.gz", ".prof"}) {
    if (path.ends_with(suffix)) return "pprof";
  }
  for (const std::string_view suffix : {".png", ".pdf", ".json", ".csv", ".kheat"}) {
    if (!path.ends_with(suffix)) continue;
    throw UsageError(
        fmt::format("cannot export as {}", suffix), "the formats are folded, pprof, html and svg",
        suffix == ".kheat" ? "use kheat record"
                           : "end the name in .svg for a flame graph, or add --format");
  }
  return "folded";
}

int save_export(Invocation& invocation, const Message& request) {
  const OutputFile file(invocation.value("--output"));
  if (file.is_stdout() && terminal_width() && invocation.value("--format", "folded") != "folded") {
    throw UsageError("this format is not for a terminal", "", "name a file with -o, or use a pipe");
  }
  start_measure(invocation);
  invocation.announce_wait();
  const auto answer = invocation.ask<v1::ExportAnswer>(request);
  check_measure(invocation, answer.coverage().measure());
  file.write(answer.content());

  const v1::Coverage& coverage = answer.coverage();
  if (!file.is_stdout()) {
    tell(fmt::format("Wrote {} to {}.", count_of(answer.matched(), noun_of(coverage)),
                     printable(invocation.value("--output"))));
  }
  if (coverage.covered_seconds() <= 0) tell("Nothing was sampled in this range.");
  const auto* exported = dynamic_cast<const v1::ExportRequest*>(&request);
  const std::string format = exported != nullptr ? exported->format() : "";
  const Caveats caveats = caveats_of(
      coverage, wall_now(), {.tasks = true, .amounts = format == "folded" || format == "pprof"});
  if (exported != nullptr && !coverage.hosts().empty()) tell(hosts_line(coverage) + '.');
  for (const std::string& loss : caveats.losses) tell(trim(warning_text(loss)));
  for (const std::string& limit : caveats.limits) tell(limit);
  return 0;
}

}  // namespace kheat
