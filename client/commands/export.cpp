#include "client/output/export.h"
#include "client/cli/command.h"
#include "client/cli/invocation.h"
#include "kheat/v1/profile.pb.h"

namespace kheat {
namespace {

int run_export(Invocation& invocation) {
  auto request = invocation.request<v1::ExportRequest>();
  request.set_format(export_format(invocation));
  return save_export(invocation, request);
}

Command export_command() {
  return {
      .name = "export",
      .summary = "Write the samples for other tools, or as a report for people",
      .details = "folded is one line per stack, for flame graph tools.",
      .takes = kRange | kFilters | kWorkload,
      .options =
          {{"--format", "FORMAT", "by default what FILE ends in, or else folded", {"folded"}},
           {"--output", "FILE", "write here, and not to standard output", {}, 'o'}},
      .examples = {{"kheat export --since 5m --format folded | flamegraph.pl > flame.svg",
                    "a flame graph of the last 5 minutes"}},
      .run = run_export,
  };
}

const Registered<Command> kExportCommand{export_command};

}  // namespace
}  // namespace kheat
