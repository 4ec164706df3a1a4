#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cmath>

#include "client/cli/invocation.h"
#include "client/commands/commands.h"
#include "client/commands/measured_view.h"
#include "client/output/coverage.h"
#include "client/output/export.h"
#include "client/output/format.h"
#include "client/output/profile_tables.h"
#include "client/output/recording_output.h"
#include "client/output/table.h"
#include "client/output/topics.h"
#include "client/time_spec.h"
#include "common/unique_fd.h"
#include "proto/coverage_notes.h"

namespace kheat {
namespace {

// What --before or --after names: a recording, or a range of the source.
struct ChosenSide {
  std::string option;
  std::optional<std::string> file;
  v1::Range range;
};

bool names_recording(const std::string& text) {
  struct stat status {};
  if (stat(text.c_str(), &status) == 0) return !S_ISDIR(status.st_mode);
  return text.ends_with(".kheat") || text.starts_with('/') || text.starts_with("./") ||
         text.starts_with("../");
}

ChosenSide choose_side(const Invocation& invocation, const std::string& option, WallTime now) {
  ChosenSide side{option};
  const std::string text = invocation.value(option);
  if (!invocation.has(option)) {
    side.range.set_last_ns((10 * kSecond).count());
  } else if (names_recording(text)) {
    side.file = text;
  } else {
    try {
      const Stretch stretch = parse_stretch(text, now);
      side.range.set_since_unix_ns(ns_of(stretch.from));
      if (stretch.to) side.range.set_until_unix_ns(ns_of(*stretch.to));
    } catch (const UsageError& error) {
      throw UsageError(fmt::format("{} is neither a file nor a range: {}", option, error.what()),
                       error.cause(), error.fix());
    }
  }
  return side;
}

// "--before 10m --after 1m" means the nine minutes up to the last one.
void end_where_next_starts(ChosenSide& before, const ChosenSide& after, WallTime now) {
  if (before.file || after.file || before.range.has_until_unix_ns()) return;
  const WallTime next = after.range.has_since_unix_ns() ? wall_from_ns(after.range.since_unix_ns())
                                                        : now - Nanos(after.range.last_ns());
  if (next > wall_from_ns(before.range.since_unix_ns())) {
    before.range.set_until_unix_ns(ns_of(next));
  }
}

// Saves a range of the service in a nameless file, which a private daemon inherits.
std::string borrow_range(Invocation& invocation, const ChosenSide& side, UniqueFd& keep) {
  keep.reset(open("/var/tmp", O_TMPFILE | O_RDWR, 0600));
  if (!keep) keep.reset(memfd_create("recording", 0));
  if (!keep) throw Error("cannot make a temporary file", errno_text(errno));
  std::string path = fmt::format("/proc/self/fd/{}", keep.get());
  RecordingOutput output(path);
  v1::RecordRequest request;
  *request.mutable_range() = side.range;
  v1::RecordAnswer answer;
  invocation.stream(request, answer, [&] { output.add(answer); });
  if (!output.has_samples()) {
    throw Error("there is nothing to compare in " + side.option,
                "nothing was sampled in that range", "kheat events lists starts, stops and gaps");
  }
  return path;
}

// If either side is a recording, one private daemon replays both.
void set_sides(Invocation& invocation, v1::DiffRequest& request, UniqueFd& borrowed) {
  const WallTime now = invocation.now();
  ChosenSide before = choose_side(invocation, "--before", now);
  ChosenSide after = choose_side(invocation, "--after", now);
  end_where_next_starts(before, after, now);

  std::vector<std::string> files;
  for (auto [side, sent] :
       {std::pair(&before, request.mutable_before()), {&after, request.mutable_after()}}) {
    if (!side->file && (before.file || after.file)) {
      if (invocation.values("--file").size() > 1) {
        throw UsageError("cannot compare a recording with a range of several", "",
                         "give one --file");
      }
      if (invocation.recorded()) {
        files.push_back(invocation.value("--file"));
      } else {
        files.push_back(borrow_range(invocation, *side, borrowed));
        side->range.Clear();
      }
    } else if (side->file) {
      files.push_back(*side->file);
    }
    *sent->mutable_range() = side->range;
    if (!files.empty()) sent->set_recording(static_cast<std::uint32_t>(files.size() - 1));
  }
  if (!files.empty()) invocation.read_files(std::move(files));
}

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
    coverage.clear_event();
    const Caveats caveats = caveats_of(coverage, now, topics);
    for (const std::string& loss : caveats.losses) {
      losses += warning_text(fmt::format("{} {}", name, loss));
    }
    rest += fmt::format("{:<8}{}\n", name, sample_count(coverage));
    for (const std::string& limit : caveats.limits) rest += wrap(limit, 80, "        ");
  }
  if (answer.before().scoped() != answer.after().scoped()) {
    losses += warning_text("Only one side saw the whole machine.");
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
  if (!invocation.has("--before")) {
    throw UsageError("diff needs --before", "", "try: kheat diff --before 1h..30m --after 5m");
  }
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
      .summary = "What grew and what shrank between two ranges or recordings",
      .details =
          "Each side is a recording or a range: FROM..TO, FROM+LENGTH, or FROM alone, which runs "
          "to the start of --after or else to now. Times are written as for --since.\n\n"
          "Costs are per second covered, so the sides may differ in length and rate. A module "
          "costs what it is charged, and anything else its own time. Changes that sampling alone "
          "could cause are marked. Between two builds, a compiler's copies of a function, such as "
          "f.isra.0 and f.cold, are one row.",
      .takes = kMeasure | kInline | kFilters | kLimit | kJson,
      .options =
          {{"--before", "A", "a recording or a range"},
           {"--after", "B", "a recording or a range (default: the last 10 s)"},
           {"--by",
            "WHAT",
            "what a row is",
            {"function", "line", "module", "subsystem", "syscall", "process", "thread", "comm",
             "cgroup", "container", "pod", "context"}},
           {"--format", "FORMAT", "write a report with a differential flame graph", {"html"}},
           {"--output", "FILE", "write the report here", {}, 'o'}},
      .examples = {{"kheat diff --by module --before 02:00..02:30 --after 03:00+10m",
                    "what was different at three"},
                   {"kheat diff --before old.kheat --after new.kheat -o change.html",
                    "two recordings, as a report"}},
      .run = run_diff,
  };
}

}  // namespace kheat
