#include "proto/coverage_notes.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/text.h"
#include "common/time.h"
#include "common/word_list.h"
#include "kheat/v1/common.pb.h"

namespace kheat {
namespace {

std::string cpus_were(const std::string& list) {
  const bool several = list.find_first_of("-,") != std::string::npos;
  return fmt::format("CPU{} {} {}", several ? "s" : "", printable(list), several ? "were" : "was");
}

// Where no host has data, an answer is about all of them.
bool adds_to(const v1::Coverage& all, const v1::Coverage& host) {
  return host.covered_seconds() > 0 || all.covered_seconds() <= 0;
}

}  // namespace

std::string rate_of_samples(const v1::Coverage& coverage) {
  if (coverage.lowest_frequency() == coverage.highest_frequency()) {
    return fmt::format("{} Hz", coverage.has_lowest_frequency() ? coverage.lowest_frequency()
                                                                : coverage.frequency());
  }
  return fmt::format("{} to {} Hz", coverage.lowest_frequency(), coverage.highest_frequency());
}

std::string left_out_note(const v1::Coverage& coverage) {
  const std::string& never = coverage.left_out_cpus();
  const std::string& partly = coverage.partly_sampled_cpus();
  std::string note;
  if (!never.empty()) note += cpus_were(never) + " left out. ";
  if (!partly.empty()) note += cpus_were(partly) + " left out for part of the time. ";
  if (note.empty()) return note;
  return fmt::format("{}To sample now: --cpu {} --for 10s.", note,
                     printable(never.empty() ? partly : never));
}

std::string host_names(const v1::Coverage& coverage, std::size_t most) {
  std::vector<std::string> names;
  for (const v1::Coverage& host : coverage.hosts()) {
    if (adds_to(coverage, host)) names.push_back(printable(host.host()));
  }
  return in_a_list(names, most);
}

std::string hosts_line(const v1::Coverage& coverage) {
  constexpr std::size_t kMostHostsInLine = 5;
  const auto count = std::ranges::count_if(
      coverage.hosts(), [&](const v1::Coverage& host) { return adds_to(coverage, host); });
  const std::string names = host_names(coverage, kMostHostsInLine);
  if (count > 1) return fmt::format("{} hosts, added up: {}", count, names);
  return count == 1 ? "Host " + names : "";
}

std::string host_sum_note(const v1::Coverage& coverage, bool amounts) {
  const v1::Coverage* shortest = nullptr;
  for (const v1::Coverage& host : coverage.hosts()) {
    if (host.covered_seconds() <= 0) continue;
    if (shortest == nullptr || host.covered_seconds() < shortest->covered_seconds()) {
      shortest = &host;
    }
  }
  if (shortest == nullptr || shortest->covered_seconds() >= 0.95 * coverage.covered_seconds()) {
    return "";
  }
  return fmt::format(
      "The hosts cover different times: {} only {} of {}. {}", printable(shortest->host()),
      format_duration(scaled(kSecond, shortest->covered_seconds())),
      format_duration(scaled(kSecond, coverage.covered_seconds())),
      amounts ? "Counts are added as they are, so a host that covers more weighs more."
              : "Each counts with its rate over its own time, as if all had run at once.");
}

std::string interrupts_off_note(const v1::Coverage& coverage) {
  const std::string effect = ": code that runs with interrupts off is not seen.";
  if (coverage.event() == "cpu-clock") return "No PMU" + effect;
  return coverage.event() == "cycles" && coverage.without_nmi() ? "No NMI" + effect : "";
}

bool counter_was_starved(const v1::Coverage& coverage) {
  return std::ranges::any_of(coverage.bounds(), [](const v1::BoundMet& bound) {
    return bound.name() == "counter_starved" && !bound.notice().empty();
  });
}

}  // namespace kheat
