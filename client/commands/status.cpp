#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "client/cli/invocation.h"
#include "client/commands/commands.h"
#include "client/output/coverage.h"
#include "client/output/format.h"
#include "client/output/table.h"
#include "common/text.h"
#include "kheat/v1/status.pb.h"
#include "proto/coverage_notes.h"

namespace kheat {
namespace {

// A label, and text that wraps beside it.
std::string status_entry(std::string_view label, std::string_view text, std::size_t indent = 10) {
  std::string lines = wrap(printable(text), 80, std::string(indent, ' '));
  if (lines.size() < indent) return printable(label) + '\n';
  return lines.replace(0, label.size(), label);
}

std::string status_headline(const v1::StatusAnswer& status, WallTime now) {
  const std::string verdict =
      status.healthy() ? "is healthy" : "has " + count_of(status.problems().size(), "problem");
  std::string text = fmt::format(
      "kheatd {} {} (pid {}, up {})\n", printable(status.version()), verdict, status.pid(),
      format_duration(std::max(now - wall_from_ns(status.started_unix_ns()), 0ns)));
  for (const std::string& problem : status.problems()) text += status_entry("  -", problem, 4);
  return text;
}

std::string sampling_summary(const v1::StatusAnswer& status) {
  const v1::Coverage& coverage = status.coverage();
  if (coverage.frequency() == 0) return "the first second is under way";
  std::string rate = rate_of_samples(coverage);
  if (status.mode() == "live") {
    rate =
        status.has_auto_rate() ? "an automatic rate" : fmt::format("{} Hz", coverage.frequency());
  }
  std::string text =
      fmt::format("{} at {} on {}", coverage.event(), rate, count_of(coverage.cpus(), "CPU"));
  if (coverage.has_left_out_cpus()) text += ", leaving out CPU " + coverage.left_out_cpus();
  if (status.has_scope_pid()) {
    text += fmt::format(", only process {} and its descendants", status.scope_pid());
  }
  return text;
}

std::string auto_rate_summary(const v1::AutoRateStatus& rate) {
  std::string text = fmt::format("{} Hz now", rate.frequency());
  if (rate.idle_cpus() > 0) {
    text += fmt::format(" ({} Hz on {})", rate.idle_frequency(),
                        count_of(rate.idle_cpus(), "idle CPU"));
  }
  text += ", because " + (rate.reason().empty() ? "the host is calm" : rate.reason());
  double all = 0;
  for (const auto& entry : rate.seconds()) all += entry.second;
  const auto calm = rate.seconds().find("calm");
  if (calm == rate.seconds().end() || all <= 0) return text;
  return fmt::format("{}; calm for {:.0f}% of the time", text, 100 * calm->second / all);
}

std::string samples_summary(const v1::StatusAnswer& status) {
  const v1::Coverage& coverage = status.coverage();
  std::string text =
      fmt::format("{} received: {} stored, {} idle, {} lost", with_commas(coverage.samples()),
                  with_commas(status.stored()), with_commas(coverage.idle()),
                  coverage.lost() == 0 ? "none" : with_commas(coverage.lost()));
  std::vector<std::string> reasons;
  for (const auto& [reason, count] : coverage.lost_by_reason()) {
    if (count != 0) reasons.push_back(fmt::format("{} {}", reason, with_commas(count)));
  }
  std::sort(reasons.begin(), reasons.end());
  if (!reasons.empty()) text += fmt::format(" ({})", fmt::join(reasons, ", "));
  if (coverage.unseen() != 0) {
    text += fmt::format("; the kernel withheld up to {} more", with_commas(coverage.unseen()));
  }
  return text;
}

// The bounds that were met since the start, except those already listed as problems.
std::string bounds_summary(const v1::StatusAnswer& status, bool problems_shown) {
  std::string text;
  for (const v1::BoundMet& bound : status.coverage().bounds()) {
    const auto names_it = [&](const std::string& problem) {
      return !bound.setting().empty() && problem.find(bound.setting()) != std::string::npos;
    };
    const auto& problems = status.problems();
    if (problems_shown && std::any_of(problems.begin(), problems.end(), names_it)) continue;
    if (!bound.notice().empty()) text += status_entry("Limit", bound.notice());
  }
  return text;
}

std::string cost_summary(const v1::OwnCost& cost) {
  const std::string in_bpf =
      cost.has_bpf_cores() ? fmt::format(" ({:.2f}% in BPF)", 100 * cost.bpf_cores()) : "";
  return fmt::format("{:.2f}% of one CPU lately{} and {:.1f} MB resident, its children included",
                     100 * (cost.cpu_cores() + cost.bpf_cores()), in_bpf,
                     static_cast<double>(cost.resident_bytes()) / 1e6);
}

std::string push_summary(const v1::PushStatus& push) {
  const auto length = [](double seconds) { return format_duration(scaled(kSecond, seconds)); };
  std::string text = fmt::format(
      "to {} every {}, {} behind; {} sent, {:.1f} MB", push.address(),
      length(push.interval_seconds()), length(std::round(push.lag_seconds())),
      count_of(push.sent_requests(), "request"), static_cast<double>(push.sent_bytes()) / 1e6);
  if (push.refused_seconds() > 0) text += "; " + length(push.refused_seconds()) + " refused";
  if (push.rejected_profiles() > 0) {
    text += "; " + count_of(push.rejected_profiles(), "profile") + " rejected";
  }
  if (push.expired_seconds() > 0) text += "; " + length(push.expired_seconds()) + " expired unsent";
  if (!push.failure().empty()) text += "; the last attempt failed: " + push.failure();
  return text;
}

std::string features_summary(const v1::StatusAnswer& status, bool verbose) {
  std::vector<std::string> working;
  std::string notes;
  std::string off;
  for (const v1::FeatureStatus& feature : status.features()) {
    const std::string line = feature.name() + ": " + feature.reason();
    if (feature.on()) {
      working.push_back(feature.name());
      if (verbose && !feature.reason().empty()) notes += status_entry("", line);
    } else {
      off += status_entry("Off", line);
      if (!feature.fix().empty()) off += status_entry("", "fix: " + feature.fix(), 12);
    }
  }
  if (working.empty()) return off;
  return status_entry("On", fmt::format("{}", fmt::join(working, ", "))) + notes + off;
}

std::string counters_table(const v1::StatusAnswer& status) {
  Table table({{"COUNTER"}, {"VALUE", Align::right}});
  const std::map<std::string, std::uint64_t> sorted(status.counters().begin(),
                                                    status.counters().end());
  for (const auto& [name, count] : sorted) table.add({name, with_commas(count)});
  return table.text();
}

std::string format_status(const v1::StatusAnswer& status, bool verbose, bool of_file) {
  const WallTime now = wall_now();
  // The daemon behind --file is private, so its health is not shown.
  std::string text =
      of_file ? hosts_heading(status.coverage()) : status_headline(status, now) + '\n';
  text += status_entry(status.mode() == "live" ? "Sampling" : "Recorded", sampling_summary(status));
  if (status.has_auto_rate()) text += status_entry("Rate", auto_rate_summary(status.auto_rate()));
  text += status_entry("Samples", samples_summary(status));
  text += bounds_summary(status, !of_file);
  if (const double stolen = status.coverage().steal_cores(); stolen > 0) {
    text += status_entry("Steal", percent(stolen) + " of one CPU was kept by the hypervisor");
  }
  if (of_file) {
    return text +
           status_entry(
               "Data",
               fmt::format("{} to {}", format_moment(wall_from_ns(status.oldest_unix_ns()), now),
                           format_moment(wall_from_ns(status.coverage().to_unix_ns()), now)));
  }
  if (status.oldest_unix_ns() != 0) {
    text +=
        status_entry("Data", "since " + format_moment(wall_from_ns(status.oldest_unix_ns()), now));
  }
  for (const v1::PushStatus& push : status.pushes()) {
    text += status_entry("Push", push_summary(push));
  }
  text += status_entry("Cost", cost_summary(status.cost()));
  if (!status.features().empty()) text += '\n' + features_summary(status, verbose);
  if (verbose) text += '\n' + counters_table(status);
  return text;
}

int run_status(Invocation& invocation) {
  return invocation.show<v1::StatusAnswer>(
      v1::StatusRequest(), [&invocation](const v1::StatusAnswer& status) {
        return format_status(status, invocation.has("--verbose"), invocation.recorded());
      });
}

}  // namespace

Command status_command() {
  return {
      .name = "status",
      .summary = "The daemon's health, losses and own cost, and what is off and why",
      .details =
          "Totals run from the daemon's start. The cost is that of its processes and its BPF "
          "sampler. It leaves out tracers, and the kernel's handling of each sampling interrupt.",
      .takes = kJson,
      .options = {{.name = "--verbose",
                   .help = "also show notes on what is on, and every counter",
                   .letter = 'v'}},
      .examples = {{"kheat status", "is it working, and what does it cost?"},
                   {"kheat status --json | jq .counters", "every internal counter"}},
      .run = run_status,
  };
}

}  // namespace kheat
