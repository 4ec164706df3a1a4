#include "client/output/coverage.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "client/output/format.h"
#include "common/text.h"
#include "kheat/v1/common.pb.h"

namespace kheat {
namespace {

// Smaller shares than this change no conclusion.
constexpr double kWorthANotice = 0.02;

Nanos covered_time(const v1::Coverage& coverage) {
  return std::llround(coverage.covered_seconds() * kSecond);
}

// Where a range reaches back before the data, as it does soon after the daemon starts, that start.
WallTime first_data(const v1::Coverage& coverage) {
  const bool late = coverage.covered_seconds() > 0 && !coverage.gaps().empty() &&
                    coverage.gaps(0).from_unix_ns() == coverage.from_unix_ns();
  return late ? coverage.gaps(0).to_unix_ns() : coverage.from_unix_ns();
}

std::string loss_notice(const v1::Coverage& coverage) {
  std::map<std::string, std::uint64_t> sorted;
  for (const auto& entry : coverage.lost_by_reason()) sorted[entry.first] = entry.second;
  std::vector<std::string> reasons;
  for (const auto& [reason, count] : sorted) {
    std::string words = printable(reason);
    std::replace(words.begin(), words.end(), '_', ' ');
    reasons.push_back(fmt::format("{}: {}", words, with_commas(count)));
  }
  const bool tables = sorted.contains("row_table_full") || sorted.contains("stack_table_full");
  return fmt::format("Lost samples are in no row ({}).{}", fmt::join(reasons, ", "),
                     tables ? " Raise sampling.table_rows, or lower the frequency." : "");
}

void add_gap_notices(const v1::Coverage& coverage, WallTime now, std::vector<std::string>& lines) {
  const WallTime first = first_data(coverage);
  if (first - coverage.from_unix_ns() > 10 * kSecond) {
    lines.push_back(fmt::format("There is no data before {}.", format_moment(first, now)));
  }
  const int next_gap = first == coverage.from_unix_ns() ? 0 : 1;
  const int gaps = coverage.gaps_size() - next_gap;
  const Nanos missing = coverage.to_unix_ns() - first - covered_time(coverage);
  if (gaps == 0 && to_seconds(missing) <= std::max(1.0, coverage.resolution_seconds())) return;

  std::string text = fmt::format("{} of this range has no data", format_duration(missing));
  if (gaps > 0) {
    const v1::Unsampled& gap = coverage.gaps(next_gap);
    text += fmt::format(" ({} to {}{})", format_moment(gap.from_unix_ns(), now),
                        format_moment(gap.to_unix_ns(), gap.from_unix_ns()),
                        gaps > 1 ? ", and more" : "");
  }
  lines.push_back(fmt::format("{}; the figures are for the other {}.", text,
                              format_duration(covered_time(coverage))));
}

}  // namespace

std::string describe_range(const v1::Coverage& coverage, WallTime now) {
  const WallTime from = first_data(coverage);
  const WallTime to = coverage.to_unix_ns();
  if (std::abs(now - to) < 3 * kSecond) return "Last " + format_duration(to - from);
  return fmt::format("{} to {}", format_moment(from, now), format_moment(to, from));
}

std::string headline(const v1::Coverage& coverage, WallTime now) {
  const std::string range = describe_range(coverage, now);
  if (coverage.covered_seconds() <= 0) return range + ", no data";
  if (coverage.scoped()) {
    return fmt::format("{}, one process tree using {} (100% = one CPU)", range,
                       percent(coverage.busy_cores()));
  }
  if (coverage.cpus() == 0) {
    return fmt::format("{}, {} in use (100% = one CPU)", range, percent(coverage.busy_cores()));
  }
  return fmt::format("{}, {}, {:.0f}% busy (100% = one CPU)", range,
                     count_of(coverage.cpus(), "CPU"),
                     std::min(100.0, 100 * coverage.busy_cores() / coverage.cpus()));
}

std::string sample_count(const v1::Coverage& coverage) {
  return fmt::format(
      "{}{}, {} lost.", count_of(coverage.samples(), "sample"),
      coverage.idle() > 0 ? fmt::format(" ({} idle)", with_commas(coverage.idle())) : "",
      coverage.lost() > 0 ? with_commas(coverage.lost()) : "none");
}

std::vector<std::string> notices(const v1::Coverage& coverage, WallTime now) {
  std::vector<std::string> lines;
  if (coverage.covered_seconds() <= 0) return lines;
  if (coverage.kernel_hidden()) {
    lines.emplace_back(
        "The kernel hides its addresses, so its code is [unknown]. Set "
        "kernel.kptr_restrict to 1 or 0, give kheatd CAP_SYSLOG, and restart it.");
  }
  if (coverage.lost() > 0) lines.push_back(loss_notice(coverage));
  for (const v1::BoundMet& bound : coverage.bounds()) {
    if (!bound.notice().empty()) lines.push_back(printable(bound.notice()));
  }
  const auto unseen = static_cast<double>(coverage.unseen());
  if (unseen > 10 && unseen > kWorthANotice * static_cast<double>(coverage.samples())) {
    lines.push_back(
        fmt::format("The kernel withheld up to {} more: a BPF tracer ran, or interrupts were off.",
                    with_commas(coverage.unseen())));
  }
  add_gap_notices(coverage, now, lines);
  if (coverage.steal_cores() > kWorthANotice) {
    lines.push_back(fmt::format("Steal time: the hypervisor kept {} of a CPU from this machine.",
                                percent(coverage.steal_cores())));
  }
  if (!coverage.dropped().empty()) {
    lines.push_back(printable(
        fmt::format("History this old has windows of {}, without {}.",
                    format_duration(std::llround(coverage.resolution_seconds()) * kSecond),
                    fmt::join(coverage.dropped(), " or "))));
  }
  if (coverage.event() == "cpu-clock") {
    lines.emplace_back("No PMU: code that runs with interrupts off is not seen.");
  }
  return lines;
}

std::string omitted_note(std::uint64_t omitted, std::string_view noun) {
  return omitted == 0 ? "" : fmt::format("{}: --limit 0 shows all.\n", count_of(omitted, noun));
}

std::string nothing_matched(const v1::Coverage& coverage) {
  if (coverage.covered_seconds() <= 0) return "Nothing was sampled in this range.\n";
  return coverage.busy_cores() > 0 ? "No sample matches the filters.\n" : "Nothing was running.\n";
}

std::string framed(const v1::Coverage& coverage, const std::string& body) {
  const WallTime now = wall_now();
  if (coverage.covered_seconds() <= 0) {
    return headline(coverage, now) +
           "\n\nNothing was sampled in this range. kheat events lists starts, stops and gaps.\n";
  }
  std::string foot = sample_count(coverage);
  for (const std::string& notice : notices(coverage, now)) foot += ' ' + notice;
  return fmt::format("{}\n\n{}\n{}", headline(coverage, now), body, wrap(foot));
}

}  // namespace kheat
