#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "client/cli/invocation.h"
#include "client/commands/commands.h"
#include "client/commands/diff_sides.h"
#include "client/commands/measured_view.h"
#include "client/output/coverage.h"
#include "client/output/export.h"
#include "client/output/format.h"
#include "client/output/profile_tables.h"
#include "client/output/table.h"
#include "client/output/topics.h"
#include "common/unique_fd.h"
#include "kheat/v1/recording.pb.h"
#include "proto/coverage_notes.h"

namespace kheat {
namespace {

std::string signed_rate(double cores, const v1::Coverage& coverage) {
  return (cores < 0 ? "-" : cores > 0 ? "+" : "") + rate_text(std::abs(cores), coverage);
}

// What is counted and not sampled has none.
bool is_noise(const v1::DiffRow& row) { return row.within_noise() && row.noise_cores() > 0; }

std::string diff_table(const v1::DiffAnswer& answer) {
  if (answer.rows().empty()) {
    return fmt::format("No {} matches on either side.\n", noun_of(answer.after()));
  }
  const bool functions = answer.by() == "function" || answer.by() == "line";
  const ShortPaths paths(answer.rows());
  Table table({figure_column("CHANGE"),
               figure_column("BEFORE"),
               figure_column("AFTER"),
               name_column(upper_case(answer.by())),
               name_column("MODULE"),
               {"NOTE"}});
  const auto add = [&](const v1::DiffRow& row) {
    table.add({signed_rate(row.change_cores(), answer.coverage()),
               rate_text(row.before_cores(), answer.coverage()),
               rate_text(row.after_cores(), answer.coverage()),
               functions ? function_title(row, paths) : indented_name(row),
               functions ? module_of_function(row) : "", is_noise(row) ? "within noise" : ""});
  };
  for (const v1::DiffRow& row : answer.rows()) {
    add(row);
    std::ranges::for_each(row.parts(), add);
  }
  return table.text() + omitted_note(answer.omitted(), "smaller change");
}

Topics topics_of_diff(const v1::DiffAnswer& answer) {
  double kernel = 0;
  double all = 0;
  for (const v1::DiffRow& row : answer.rows()) {
    all += row.before_cores() + row.after_cores();
    if (is_kernel_kind(row.kind())) kernel += row.before_cores() + row.after_cores();
  }
  return {.kernel_code = kernel_share_matters(kernel, all)};
}

// A blind spot that both sides have cancels out, so only one that they do not share is named.
std::string diff_foot(const v1::DiffAnswer& answer, WallTime now) {
  const Topics topics = topics_of_diff(answer);
  std::string losses;
  std::string rest;
  for (auto [name, coverage] :
       {std::pair("Before:", answer.before()), {"After:", answer.after()}}) {
    const std::string counted = sample_count(coverage);
    coverage.clear_event();
    for (v1::Coverage& host : *coverage.mutable_hosts()) host.clear_event();
    coverage.clear_count();  // a comparison is of rates alone
    const Caveats caveats = caveats_of(coverage, now, topics);
    for (const std::string& loss : caveats.losses) {
      losses += warning_text(fmt::format("{} {}", name, loss));
    }
    rest += fmt::format("{:<8}{}\n", name, counted);
    for (const std::string& limit : caveats.limits) rest += wrap(limit, 80, "        ");
  }
  if (answer.before().scoped() != answer.after().scoped()) {
    losses += warning_text("Only one side saw the whole machine.");
  }
  const int hosts_before = std::max(answer.before().hosts_size(), 1);
  const int hosts_after = std::max(answer.after().hosts_size(), 1);
  if (hosts_before != hosts_after) {
    losses += warning_text(fmt::format(
        "Each side is the sum of its hosts: {} before, and {} after.", hosts_before, hosts_after));
  }
  if (std::max(hosts_before, hosts_after) > 1 && answer.by() != "host") {
    rest += "A row adds up all of that name on its side's hosts.\n";
  }
  if (topics.kernel_code &&
      interrupts_off_note(answer.before()).empty() != interrupts_off_note(answer.after()).empty()) {
    rest += "Only one side had a PMU with NMIs, and sees code that runs with interrupts off.\n";
  }
  const bool noisy = std::ranges::any_of(answer.rows(), is_noise);
  return fmt::format(
      "{}{}{} {} per second.{}\n", losses, rest,
      answer.by() == "module" || answer.by() == "line" ? "Charged" : "Self",
      answer.after().has_unit() && answer.after().unit() != "nanoseconds" ? "amount" : "time",
      noisy ? " Sampling alone could cause a change within noise." : "");
}

std::string format_diff(const v1::DiffAnswer& answer) {
  const WallTime now = wall_now();
  const auto side = [&](const v1::Coverage& coverage) {
    return fmt::format("{}\n        {}", describe_machine(coverage), headline(coverage, now));
  };
  return fmt::format("Before: {}\nAfter:  {}\n\n{}\n{}", side(answer.before()),
                     side(answer.after()), diff_table(answer), diff_foot(answer, now));
}

int run_diff(Invocation& invocation) {
  v1::DiffRequest request;
  *request.mutable_filter() = invocation.filter();
  request.set_by(invocation.value("--by"));
  request.set_limit(invocation.limit(20));
  const bool report = invocation.has("--format") || invocation.has("--output");
  if (report && invocation.json()) throw UsageError("cannot use --json with a report");
  UniqueFd borrowed;
  set_sides(invocation, request, borrowed);
  if (!report) return show_measure<v1::DiffAnswer>(invocation, request, format_diff);
  request.set_format("html");
  return save_export(invocation, request);
}

}  // namespace

Command diff_command() {
  return {
      .name = "diff",
      .summary = "What grew and what shrank between ranges, recordings or hosts",
      .details =
          "Each side is a recording or a range: FROM..TO, FROM+LENGTH, or FROM alone, which runs "
          "to the start of --after or else to now. Times are written as for --since.\n\n"
          "With recordings of several hosts, a side may also be a host. Two hosts are compared "
          "over all that each recorded, or over --since and --until.\n\n"
          "Costs are per second covered, so the sides may differ in length and rate. A module "
          "costs what it is charged, and anything else its own time. Changes that sampling alone "
          "could cause are marked. Between two builds, a compiler's copies of a function, such as "
          "f.isra.0 and f.cold, are one row.",
      .takes = kMeasure | kInline | kFilters | kLimit | kJson,
      .options =
          {{"--before", "A", "a recording, a range, or a host of --file"},
           {"--after", "B", "the same (default: the last 10 s)"},
           {"--before-host", "GLOB", "the hosts of the side before", {}, 0, true},
           {"--after-host", "GLOB", "the hosts of the side after", {}, 0, true},
           {"--since", "TIME", "for two hosts or recordings: start both here"},
           {"--until", "TIME", "for two hosts or recordings: stop both before this"},
           {"--by",
            "WHAT",
            "what a row is",
            {"function", "line", "module", "subsystem", "syscall", "process", "thread", "comm",
             "cgroup", "container", "pod", "context", "host"}},
           {"--format", "FORMAT", "write a report with a differential flame graph", {"html"}},
           {"--output", "FILE", "write the report here", {}, 'o'}},
      .examples = {{"kheat diff --by module --before 02:00..02:30 --after 03:00+10m",
                    "what was different at three"},
                   {"kheat diff --before old.kheat --after new.kheat -o change.html",
                    "two recordings, as a report"},
                   {"kheat diff --file *.kheat --before-host db1 --after-host db2", "two hosts"}},
      .run = run_diff,
  };
}

}  // namespace kheat
