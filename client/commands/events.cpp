#include <fmt/format.h>

#include "client/cli/invocation.h"
#include "client/commands/commands.h"
#include "client/output/coverage.h"
#include "client/output/format.h"
#include "client/output/profile_tables.h"
#include "kheat/v1/profile.pb.h"

namespace kheat {
namespace {

std::string format_events(const v1::EventsAnswer& answer) {
  const WallTime now = wall_now();
  const std::string range = describe_range(answer.coverage(), now);
  if (answer.rows().empty()) return range + ": no events.\n";
  return fmt::format("{}\n\n{}{}", range, events_table(answer, now).text(),
                     omitted_note(answer.omitted(), "older event"));
}

std::string format_new_events(const v1::EventsAnswer& answer) {
  std::string text;
  for (const v1::EventRow& row : answer.rows()) text += event_line(row, wall_now()) + '\n';
  return text;
}

int run_events(Invocation& invocation) {
  auto request = invocation.request<v1::EventsRequest>();
  request.set_limit(invocation.limit(invocation.follow() ? 0 : 100));
  if (invocation.follow()) invocation.join_answers();
  return invocation.show<v1::EventsAnswer>(request,
                                           invocation.follow() ? format_new_events : format_events);
}

}  // namespace

Command events_command() {
  return {
      .name = "events",
      .summary = "Loads, unloads, CPU hotplug and gaps in the data",
      .details =
          "Lists what happened in the last 24 hours, oldest first. Of the filters, "
          "--module selects loads and unloads, and --cpu selects hotplug. The daemon's own BPF "
          "programs are left out.",
      .takes = kView,
      .examples = {{"kheat events --since 1h --module 'bpf:*'", "BPF programs that came and went"},
                   {"kheat events --follow", "each event as it happens"}},
      .run = run_events,
  };
}

}  // namespace kheat
