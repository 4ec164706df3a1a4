#include <fmt/format.h>

#include "client/cli/invocation.h"
#include "client/commands/commands.h"
#include "client/output/coverage.h"
#include "client/output/format.h"
#include "client/output/profile_tables.h"
#include "common/text.h"
#include "kheat/v1/profile.pb.h"
#include "kheat/v1/trace.pb.h"

namespace kheat {
namespace {

std::string format_events(const v1::EventsAnswer& answer) {
  const WallTime now = wall_now();
  const std::string range =
      hosts_heading(answer.coverage()) + describe_range(answer.coverage(), now);
  if (answer.rows().empty()) return range + ": no events.\n";
  return fmt::format("{}\n\n{}{}", range, events_table(answer, now).text(),
                     omitted_note(answer.omitted(), "older event"));
}

std::string format_new_events(const v1::EventsAnswer& answer) {
  std::string text;
  for (const v1::EventRow& row : answer.rows()) text += event_line(row, wall_now()) + '\n';
  return text;
}

std::string format_event_list(const v1::EventListAnswer& answer) {
  Table table({{"KIND"}, prose_column("EVENT")});
  for (const v1::EventListRow& row : answer.rows()) {
    table.add({row.kind(), row.name() + (row.on() ? " (on)" : "")});
  }
  std::string text = table.empty() ? "No event matches.\n" : table.text();
  if (!answer.notices().empty()) text += '\n';
  for (const std::string& notice : answer.notices()) text += wrap(printable(notice));
  return text;
}

int run_event_list(Invocation& invocation) {
  if (invocation.has("--since") || invocation.has("--until") || invocation.has("--for") ||
      invocation.follow() || invocation.filter().ByteSizeLong() != 0) {
    throw UsageError("--list takes no range and no filter", "it shows what --event can name",
                     "to list fewer, add a word: kheat events --list sched");
  }
  v1::EventListRequest request;
  request.set_pattern(valid_utf8(invocation.value("PATTERN")));
  const auto answer = invocation.connection().ask<v1::EventListAnswer>(request);
  invocation.print_answer(invocation.json() ? to_json(answer) : format_event_list(answer));
  return 0;
}

int run_events(Invocation& invocation) {
  if (invocation.has("--list")) return run_event_list(invocation);
  if (invocation.has("PATTERN")) {
    throw UsageError(fmt::format("{} needs --list", in_quotes(invocation.value("PATTERN"))), "",
                     "add --list, or select what happened with --module");
  }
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
      .summary = "Loads, unloads, CPU hotplug and gaps; or what --event can name",
      .details =
          "Lists what happened in the last 24 hours, oldest first. Of the filters, "
          "--module selects loads and unloads, and --cpu selects hotplug. The daemon's own BPF "
          "programs are left out.\n\n"
          "With --list, shows the perf events and tracepoints that --event can name on this host, "
          "or in a recording.",
      .takes = kView,
      .arguments = {{"PATTERN", "with --list: a kind, a part of a name, or a glob", false}},
      .options = {{"--list", "", "what --event can name"}},
      .examples = {{"kheat events --since 1h --module 'bpf:*'", "BPF programs that came and went"},
                   {"kheat events --follow", "each event as it happens"},
                   {"kheat events --list skb", "the tracepoints of network buffers"}},
      .run = run_events,
  };
}

}  // namespace kheat
