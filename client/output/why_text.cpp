#include "client/output/why_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "client/output/coverage.h"
#include "client/output/format.h"
#include "common/source_place.h"
#include "common/text.h"
#include "kheat/v1/why.pb.h"

namespace kheat {
namespace {

using ShareList = google::protobuf::RepeatedPtrField<v1::Share>;

constexpr std::size_t kLabelWidth = 14;
constexpr int kSharesInALine = 3;
constexpr double kPressureWorthSaying = 0.05;

// Text beside its label. Nothing if there is no text.
std::string labelled(std::string_view label, const std::string& text, std::size_t width) {
  if (text.empty()) return {};
  const std::string lines = wrap(printable(text), width, std::string(kLabelWidth, ' '));
  return fmt::format("   {:<{}}{}", label, kLabelWidth - 3, lines.substr(kLabelWidth));
}

template <typename List, typename Describe>
std::string listed_shares(const List& shares, Describe describe) {
  std::vector<std::string> parts;
  for (int i = 0; i < std::min(shares.size(), kSharesInALine); ++i) {
    parts.push_back(describe(shares[i]));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string with_cost(const v1::Share& share) {
  const std::string pid = share.has_pid() ? fmt::format(" (pid {})", share.pid()) : "";
  return fmt::format("{}{} {}", name_with_place(share), pid, percent(share.cores()));
}

std::string with_loss(const v1::Share& share) {
  if (!share.has_of_own_time()) return with_cost(share);
  return fmt::format("{} ({:.0f}% of its time)", share.name(), 100 * share.of_own_time());
}

// The root cgroup alone says nothing.
std::string tasks_text(const ShareList& processes, const ShareList& cgroups,
                       std::string (*describe)(const v1::Share&)) {
  std::string text = listed_shares(processes, describe);
  if (cgroups.empty() || (cgroups.size() == 1 && cgroups[0].name().size() <= 1)) return text;
  return text + "; in " +
         listed_shares(cgroups, [](const v1::Share& share) { return share.name(); });
}

std::string command_text(const v1::Finding& finding, const v1::Coverage& coverage,
                         const WhySource& source, WallTime now) {
  std::vector<std::string> words(finding.command().begin(), finding.command().end());
  words.insert(words.end(), source.options.begin(), source.options.end());
  const WallTime from = wall_from_ns(std::max(finding.since_unix_ns(), coverage.from_unix_ns()));
  const WallTime to =
      wall_from_ns(finding.has_until_unix_ns() ? finding.until_unix_ns() : coverage.to_unix_ns());
  // A trace has only the time to come.
  if (source.has_history && std::ranges::find(words, "latency") != words.begin()) {
    // Both round down. A time of day that lies after the data's end would mean the day before.
    words.insert(words.end(), {"--since", format_moment(from, now)});
    if (finding.has_until_unix_ns() || source.ends_early) {
      words.insert(words.end(), {"--until", format_moment(to, now)});
    }
  }
  std::string text = "kheat";
  for (const std::string& word : words) text += ' ' + shell_word(word);
  return printable(text);
}

std::string finding_details(const v1::Finding& finding, WallTime now, std::size_t width) {
  std::string text = wrap(printable(finding.summary()), width, "   ");
  text +=
      labelled("Caused by", tasks_text(finding.processes(), finding.cgroups(), with_cost), width);
  const auto line_with_cost = [](const v1::ScriptLine& line) {
    return name_with_place(line) + ' ' + percent(line.cores());
  };
  text += labelled("Called at", listed_shares(finding.script_lines(), line_with_cost), width);
  text += labelled(
      "Suffering",
      tasks_text(finding.suffering_processes(), finding.suffering_cgroups(), with_loss), width);
  if (!finding.syscalls().empty()) {
    const std::string part =
        finding.subsystem().empty() ? "" : finding.subsystem() + " subsystem, ";
    text += labelled("Where", part + "from " + listed_shares(finding.syscalls(), with_cost), width);
  }
  text += labelled("Running", listed_shares(finding.functions(), with_cost), width);
  std::string_view label = "Before it";
  for (const v1::Change& change : finding.changes()) {
    text += labelled(std::exchange(label, ""),
                     format_moment(wall_from_ns(change.time_unix_ns()), now) + ' ' + change.what(),
                     width);
  }
  text += labelled("Evidence", fmt::format("{}", fmt::join(finding.evidence(), " ")), width);
  return text + labelled("Try", finding.advice(), width);
}

std::string where_time_goes(const v1::WhyAnswer& answer, std::size_t width) {
  if (answer.user_cores() + answer.kernel_cores() == 0) return {};
  std::vector<std::string> waits;
  for (const auto& [name, what] :
       {std::pair("cpu", "a CPU"), {"memory", "memory"}, {"io", "I/O"}}) {
    const auto share = answer.pressure().find(name);
    if (share == answer.pressure().end() || share->second < kPressureWorthSaying) continue;
    waits.push_back(fmt::format("for {} {:.0f}% of the time", what, 100 * share->second));
  }
  return '\n' +
         wrap(fmt::format("Where the time goes: user code {}, kernel {}",
                          percent(answer.user_cores()), percent(answer.kernel_cores())),
              width) +
         labelled("Processes", listed_shares(answer.processes(), with_cost), width) +
         labelled("Subsystems", listed_shares(answer.subsystems(), with_cost), width) +
         labelled("Calls", listed_shares(answer.syscalls(), with_cost), width) +
         labelled(
             "Waiting",
             waits.empty() ? "" : fmt::format("some task waited {}", fmt::join(waits, ", and ")),
             width);
}

}  // namespace

std::string finding_heading(const v1::Finding& finding, WallTime now) {
  const std::string began = format_moment(wall_from_ns(finding.since_unix_ns()), now);
  const std::string_view sooner = finding.since_at_least() ? " or before" : "";
  return printable(fmt::format(
      "{}: {}{}, {}", finding.title(), percent(finding.cores()),
      finding.has_usual_cores() ? fmt::format(" (usually {})", percent(finding.usual_cores())) : "",
      finding.has_until_unix_ns()
          ? fmt::format("from {}{} to {}", began, sooner,
                        format_moment(wall_from_ns(finding.until_unix_ns()), now))
          : fmt::format("since {}{}", began, sooner)));
}

WhyParts why_parts(const v1::WhyAnswer& answer, WallTime now, std::size_t width) {
  WhyParts parts{.verdict = wrap(printable(answer.summary()), width)};
  for (const v1::Finding& finding : answer.rows()) {
    parts.findings.push_back(
        {wrap(fmt::format("{}. {}", parts.findings.size() + 1, finding_heading(finding, now)),
              width),
         finding_details(finding, now, width)});
  }
  if (answer.omitted() > 0) parts.rest += '\n' + omitted_note(answer.omitted(), "lesser finding");
  parts.rest += where_time_goes(answer, width);
  for (const std::string& notice : answer.notices()) {
    parts.rest += '\n' + wrap(printable(notice), width);
  }
  return parts;
}

std::string deeper_line(std::string_view how) {
  return fmt::format("   {:<{}}{}\n", "Deeper", kLabelWidth - 3, how);
}

std::string why_text(const v1::WhyAnswer& answer, const WhySource& source, WallTime now,
                     std::size_t width) {
  const WhyParts parts = why_parts(answer, now, width);
  std::string text = parts.verdict;
  for (int i = 0; i < answer.rows_size(); ++i) {
    text += '\n' + parts.findings[i].heading + parts.findings[i].details +
            deeper_line(command_text(answer.rows(i), answer.coverage(), source, now));
  }
  return text + parts.rest;
}

}  // namespace kheat
