#include "client/output/coverage.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "client/output/format.h"
#include "common/text.h"
#include "common/timing_text.h"
#include "common/word_list.h"
#include "kheat/v1/common.pb.h"
#include "proto/coverage_notes.h"

namespace kheat {
namespace {

// Smaller shares than this change no conclusion.
constexpr double kWorthANotice = 0.05;

Nanos covered_time(const v1::Coverage& coverage) {
  return Nanos(std::llround(coverage.covered_seconds() * kSecond.count()));
}

// The start of the range, or of the data if that is later, as it is soon after the daemon starts.
WallTime first_data(const v1::Coverage& coverage) {
  const bool late = coverage.covered_seconds() > 0 && !coverage.gaps().empty() &&
                    coverage.gaps(0).from_unix_ns() == coverage.from_unix_ns();
  return wall_from_ns(late ? coverage.gaps(0).to_unix_ns() : coverage.from_unix_ns());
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
  return fmt::format("{} of the samples were lost, and are in no row ({}).{}",
                     percent(static_cast<double>(coverage.lost()) /
                             static_cast<double>(std::max(coverage.samples(), coverage.lost()))),
                     fmt::join(reasons, ", "),
                     tables ? " Raise sampling.table_rows, or lower the frequency." : "");
}

void add_gap_caveats(const v1::Coverage& coverage, WallTime now, Caveats& caveats) {
  const WallTime first = first_data(coverage);
  if (first - wall_from_ns(coverage.from_unix_ns()) > 10 * kSecond) {
    caveats.limits.push_back(fmt::format(
        "{} before {}.", coverage.has_measure() ? "Nothing was traced" : "There is no data",
        format_moment(first, now)));
  }
  const int next_gap = first == wall_from_ns(coverage.from_unix_ns()) ? 0 : 1;
  const std::uint64_t gaps =
      static_cast<std::uint64_t>(coverage.gaps_size() - next_gap) + coverage.omitted_gaps();
  const Nanos missing = wall_from_ns(coverage.to_unix_ns()) - first - covered_time(coverage);
  if (gaps == 0 && to_seconds(missing) <= std::max(1.0, coverage.resolution_seconds())) return;

  const std::string covered = format_duration(covered_time(coverage));
  // The time between recordings is no loss.
  if (gaps > 0 && gaps < coverage.recordings()) {
    caveats.limits.push_back(
        fmt::format("The figures are for the {} that were recorded.", covered));
    return;
  }
  std::string text = fmt::format("{} of this range {}", format_duration(missing),
                                 coverage.has_measure() ? "was not traced" : "has no data");
  if (next_gap < coverage.gaps_size()) {
    const v1::Unsampled& gap = coverage.gaps(next_gap);
    text +=
        fmt::format(" ({} to {}{})", format_moment(wall_from_ns(gap.from_unix_ns()), now),
                    format_moment(wall_from_ns(gap.to_unix_ns()), wall_from_ns(gap.from_unix_ns())),
                    gaps > 1 ? ", and " + count_of(gaps - 1, "more gap") : "");
  }
  caveats.losses.push_back(fmt::format("{}; the figures are for the other {}.", text, covered));
}

// `unseen` includes the samples lost to steal time, which has a line of its own. The rest of them
// fell in the kernel.
void add_blind_spots(const v1::Coverage& coverage, Topics topics, std::vector<std::string>& lines) {
  // One process tree says nothing of how busy the machine is.
  const double in_use = coverage.scoped() ? coverage.cpus() : coverage.busy_cores();
  if (coverage.steal_cores() > kWorthANotice * std::max(in_use, 1.0)) {
    lines.push_back(fmt::format("Steal time: the hypervisor kept {} of a CPU from this machine.",
                                percent(coverage.steal_cores())));
  }

  // How many samples one CPU takes. Where the rate varies, it is that of the missing samples.
  const double per_core =
      coverage.missing_cores() > 0
          ? static_cast<double>(coverage.lost() + coverage.unseen()) / coverage.missing_cores()
          : coverage.covered_seconds() * coverage.frequency();
  const double withheld =
      static_cast<double>(coverage.unseen()) - coverage.steal_cores() * per_core;
  // `unseen` counts all CPUs, whatever was recorded.
  const double expected =
      std::max(static_cast<double>(coverage.samples()), per_core * coverage.cpus());
  // With this share withheld, that may be the very reason that no kernel code shows.
  constexpr double kHidesTheKernel = 0.25;
  if (withheld > 10 && !counter_was_starved(coverage) &&
      withheld > (topics.kernel_code ? kWorthANotice : kHidesTheKernel) * expected) {
    lines.push_back(
        fmt::format("The kernel withheld up to {} more, under a tracer or with interrupts off.",
                    with_commas(coverage.unseen())));
  }
  if (std::string note = interrupts_off_note(coverage); topics.kernel_code && !note.empty()) {
    lines.push_back(std::move(note));
  }
  if (std::string note = left_out_note(coverage); !note.empty()) lines.push_back(std::move(note));
}

void add_history_limits(const v1::Coverage& coverage, Topics topics,
                        std::vector<std::string>& lines) {
  if (coverage.dropped().empty()) return;
  const double length = to_seconds(Nanos(coverage.to_unix_ns() - coverage.from_unix_ns()));
  if (coverage.resolution_seconds() > kWorthANotice * length) {
    lines.push_back(
        fmt::format("History this old has windows of {}, so the range's ends are rough.",
                    format_duration(std::llround(coverage.resolution_seconds()) * kSecond)));
  }
  if (!topics.tasks) return;
  const bool pids = std::ranges::find(coverage.dropped(), "pid") == coverage.dropped().end();
  lines.emplace_back(
      pids ? "History this old knows processes, but not their threads."
           : "History this old knows processes by name alone, and not their threads.");
}

// What is true of every host is said once, and anything else with the hosts' names.
void add_limits_of_hosts(const v1::Coverage& coverage, Topics topics,
                         std::vector<std::string>& lines) {
  constexpr std::size_t kMostNamed = 3;
  constexpr std::size_t kMostLines = 4;
  std::vector<std::string> absent;
  std::map<std::string, std::vector<std::string>> hosts_by_line;
  for (const v1::Coverage& host : coverage.hosts()) {
    std::vector<std::string> own;
    if (host.covered_seconds() > 0) {
      add_blind_spots(host, topics, own);
    } else {
      absent.push_back(printable(host.host()));
    }
    for (const std::string& line : own) hosts_by_line[line].push_back(printable(host.host()));
  }
  if (!absent.empty()) {
    lines.push_back(fmt::format("Left out, with no such data in this range: {}.",
                                in_a_list(absent, kMostNamed)));
  }
  if (std::string note = host_sum_note(coverage, topics.amounts || coverage.has_count());
      !note.empty()) {
    lines.push_back(std::move(note));
  }
  std::size_t shown = 0;
  for (const auto& [line, hosts] : hosts_by_line) {
    if (shown++ == kMostLines) {
      lines.emplace_back("More hosts have such limits: --host NAME shows those of one.");
      return;
    }
    const bool on_all =
        hosts.size() + absent.size() == static_cast<std::size_t>(coverage.hosts_size());
    lines.push_back(on_all ? line : fmt::format("{}: {}", in_a_list(hosts, kMostNamed), line));
  }
}

}  // namespace

std::string hosts_heading(const v1::Coverage& coverage) {
  return coverage.hosts().empty() ? "" : wrap(hosts_line(coverage));
}

std::string describe_range(const v1::Coverage& coverage, WallTime now) {
  const WallTime from = first_data(coverage);
  const WallTime to = wall_from_ns(coverage.to_unix_ns());
  if (std::chrono::abs(now - to) < 3 * kSecond) return "Last " + format_duration(to - from);
  return fmt::format("{} to {}", format_moment(from, now), format_moment(to, from));
}

std::string noun_of(const v1::Coverage& coverage) {
  return coverage.has_noun() ? printable(coverage.noun()) : "sample";
}

std::string rate_text(double rate, const v1::Coverage& coverage) {
  return rate_text(rate, coverage.unit());
}

std::string rate_text(double rate, std::string_view unit) {
  if (unit.empty() || unit == "nanoseconds") return percent(rate);
  return with_prefix(rate) + (unit == "bytes" ? "B/s" : "/s");
}

std::string headline(const v1::Coverage& coverage, WallTime now) {
  const std::string range = describe_range(coverage, now);
  if (coverage.covered_seconds() <= 0) return range + ", no data";
  if (coverage.has_measure()) {
    return printable(
        fmt::format("{}, {}: {} in all{}", range, coverage.measure(),
                    rate_text(coverage.busy_cores(), coverage),
                    coverage.has_whole() ? fmt::format(" (100% = {})", coverage.whole()) : ""));
  }
  if (coverage.scoped() && !coverage.partly_scoped() && !coverage.has_recordings()) {
    return fmt::format("{}, one process tree using {} (100% = one CPU)", range,
                       percent(coverage.busy_cores()));
  }
  if (coverage.scoped() || coverage.cpus() == 0) {
    return fmt::format("{}, {} in use (100% = one CPU)", range, percent(coverage.busy_cores()));
  }
  if (counter_was_starved(coverage)) {
    return fmt::format("{}, {}, not all of their work seen (100% = one CPU)", range,
                       count_of(coverage.cpus(), "CPU"));
  }
  return fmt::format("{}, {}, {:.0f}% busy (100% = one CPU)", range,
                     count_of(coverage.cpus(), "CPU"),
                     std::min(100.0, 100 * coverage.busy_cores() / coverage.cpus()));
}

std::string event_count_text(std::uint64_t count, std::string_view unit) {
  constexpr std::uint64_t kLargestSpeltOut = 9'999'999;
  if (unit == "nanoseconds") return millis_text(to_millis(Nanos(count)));
  return count > kLargestSpeltOut ? with_prefix(static_cast<double>(count)) : with_commas(count);
}

std::string sample_count(const v1::Coverage& coverage) {
  if (coverage.sampled()) {
    return fmt::format("Sampled: {} stand for {}{}, {} lost.",
                       count_of(coverage.samples() - coverage.idle() - coverage.lost(), "sample"),
                       event_count_text(coverage.count(), coverage.unit()),
                       coverage.unit() == "count" ? " events" : "",
                       coverage.lost() > 0 ? with_commas(coverage.lost()) : "none");
  }
  return fmt::format(
      "{}{}{}, {} lost.", count_of(coverage.samples(), noun_of(coverage)),
      coverage.idle() > 0 ? fmt::format(" ({} idle)", with_commas(coverage.idle())) : "",
      coverage.has_lowest_frequency() ? " at " + rate_of_samples(coverage) : "",
      coverage.lost() > 0 ? with_commas(coverage.lost()) : "none");
}

std::string describe_machine(const v1::Coverage& coverage) {
  if (coverage.hosts_size() > 1) return hosts_line(coverage);
  return printable(coverage.has_kernel_release()
                       ? fmt::format("{}, Linux {}", coverage.host(), coverage.kernel_release())
                       : coverage.host() + ", kernel not known");
}

Caveats caveats_of(const v1::Coverage& coverage, WallTime now, Topics topics) {
  Caveats caveats;
  if (coverage.kernel_hidden()) {
    caveats.losses.emplace_back(
        "The kernel hides its addresses, so its code is [unknown]. Set "
        "kernel.kptr_restrict to 1 or 0, give kheatd CAP_SYSLOG, and restart it.");
  }
  // The losses of any other measure come as a bound.
  if (coverage.lost() > 0 && !coverage.has_measure()) {
    caveats.losses.push_back(loss_notice(coverage));
  }
  for (const v1::BoundMet& bound : coverage.bounds()) {
    if (!bound.notice().empty()) caveats.losses.push_back(printable(bound.notice()));
  }
  if (coverage.covered_seconds() <= 0) return caveats;

  const bool several_hosts = coverage.hosts_size() > 1;
  if (coverage.has_recordings() && !several_hosts) {
    caveats.limits.push_back(
        fmt::format("{} recordings of {}.", coverage.recordings(), describe_machine(coverage)));
  }
  if (coverage.partly_scoped()) {
    caveats.limits.emplace_back(several_hosts
                                    ? "Only some of the recordings cover a whole machine."
                                    : "Only part of this range covers the whole machine.");
  } else if (coverage.scoped() && coverage.has_recordings()) {
    caveats.limits.emplace_back("Each holds a process tree, and not the whole machine.");
  }
  for (const v1::EventCount& other : coverage.other_events()) {
    caveats.limits.push_back(fmt::format("{}: {} in all, {}.", printable(other.name()),
                                         event_count_text(other.count(), other.unit()),
                                         other.samples() == other.count()
                                             ? "counted"
                                             : "from " + count_of(other.samples(), "sample")));
  }
  add_gap_caveats(coverage, now, caveats);
  add_history_limits(coverage, topics, caveats.limits);
  if (several_hosts) {
    add_limits_of_hosts(coverage, topics, caveats.limits);
  } else {
    add_blind_spots(coverage, topics, caveats.limits);
  }
  return caveats;
}

std::string warning_text(std::string_view loss, std::size_t width) {
  constexpr std::string_view kMark = "warning: ";
  return wrap(loss, width, std::string(kMark.size(), ' ')).replace(0, kMark.size(), kMark);
}

std::string omitted_note(std::uint64_t omitted, std::string_view noun) {
  return omitted == 0 ? "" : fmt::format("{}: --limit 0 shows all.\n", count_of(omitted, noun));
}

std::string nothing_matched(const v1::Coverage& coverage) {
  if (coverage.covered_seconds() <= 0) return "Nothing was sampled in this range.\n";
  if (counter_was_starved(coverage)) return "Nothing was seen.\n";
  if (coverage.busy_cores() > 0) {
    return fmt::format("No {} matches the filters.\n", noun_of(coverage));
  }
  if (coverage.has_measure()) return fmt::format("There was no {}.\n", noun_of(coverage));
  return left_out_note(coverage).empty() ? "Nothing was running.\n"
                                         : "Nothing was running on the CPUs that were sampled.\n";
}

std::string framed(const v1::Coverage& coverage, const std::string& body, Topics topics) {
  const WallTime now = wall_now();
  const Caveats caveats = caveats_of(coverage, now, topics);
  const std::string heading = hosts_heading(coverage) + headline(coverage, now);
  std::string foot;
  for (const std::string& loss : caveats.losses) foot += warning_text(loss);
  if (coverage.covered_seconds() <= 0) {
    return fmt::format(
        "{}\n\n{}Nothing was sampled in this range. kheat events lists starts, stops and gaps.\n",
        heading, foot);
  }
  foot += sample_count(coverage) + '\n';
  for (const std::string& limit : caveats.limits) foot += wrap(limit);
  return fmt::format("{}\n\n{}\n{}", heading, body, foot);
}

}  // namespace kheat
