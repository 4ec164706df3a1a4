#include <fmt/format.h>

#include "client/cli/invocation.h"
#include "client/commands/commands.h"
#include "client/commands/measured_view.h"
#include "client/output/coverage.h"
#include "client/output/format.h"
#include "client/output/profile_tables.h"
#include "client/output/topics.h"
#include "common/text.h"

namespace kheat {
namespace {

std::string format_tree(const v1::TreeAnswer& answer, const v1::Filter& filter) {
  if (answer.rows().empty() && answer.omitted() == 0) {
    return framed(answer.coverage(), nothing_matched(answer.coverage()));
  }
  const std::string omitted =
      answer.omitted_at_least()
          ? fmt::format("At least {}.\n", count_of(answer.omitted(), "lighter row"))
          : omitted_note(answer.omitted(), "lighter row");
  return framed(answer.coverage(),
                tree_table(answer).text() + omitted +
                    script_lines_section(answer.script_lines(), answer.coverage()),
                topics_of(answer, filter));
}

int run_tree(Invocation& invocation) {
  auto request = invocation.request<v1::TreeRequest>();
  request.set_callers(valid_utf8(invocation.value("--callers")));
  request.set_callees(valid_utf8(invocation.value("--callees")));
  request.set_bottom_up(invocation.has("--bottom-up"));
  request.set_depth(invocation.number("--depth").value_or(0));
  request.set_limit(invocation.limit(60));
  return show_measure<v1::TreeAnswer>(invocation, request, [&](const auto& answer) {
    return format_tree(answer, request.filter());
  });
}

}  // namespace

Command tree_command() {
  return {
      .name = "tree",
      .summary = "The call tree, from the top down or from a function up",
      .details =
          "Shows the heaviest paths. A function directly below another is its only callee "
          "shown (or caller, going up); only forks are indented. Where two modules have a "
          "function of one name, MODULE:FUNCTION picks one, as FILE:FUNCTION does in scripts. A "
          "script's function has a row for each line.",
      .takes = kView | kMeasure | kInline,
      .options = {{"--callers", "FUNCTION", "who calls this function"},
                  {"--callees", "FUNCTION", "what this function calls"},
                  {"--bottom-up", "", "every running function, with its callers"},
                  {"--depth", "N", "at most N levels"}},
      .examples = {{"kheat tree --module nf_tables", "the paths into a module and out of it"},
                   {"kheat tree --callers _raw_spin_lock", "who takes the spin locks"}},
      .run = run_tree,
  };
}

}  // namespace kheat
