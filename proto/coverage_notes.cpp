#include "proto/coverage_notes.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/text.h"
#include "kheat/v1/common.pb.h"

namespace kheat {
namespace {

std::string cpus_were(const std::string& list) {
  const bool several = list.find_first_of("-,") != std::string::npos;
  return fmt::format("CPU{} {} {}", several ? "s" : "", printable(list), several ? "were" : "was");
}

}  // namespace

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
