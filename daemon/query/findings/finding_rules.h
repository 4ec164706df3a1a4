#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "daemon/model/signs.h"

namespace kheat {

// One kind of trouble. All of them happen on a healthy host too, so a rule
// says what share of a workload's CPU time is too much. A workload is the host, a cgroup, or the
// processes of one name.
struct FindingRule {
  std::string_view id;
  std::string_view title;  // a heading
  Signs signs = 0;         // samples with any of these show it
  Signs brings = 0;        // where it is found, samples with these are part of its cost
  double least_share = 0;
  bool by_process = true;  // false: some programs of an ordinary build do little else
  bool harmful = false;    // the default alert rule fires on it

  // Another way to show it, for trouble whose own code takes few samples beside what it brings.
  struct Symptom {
    Signs all = 0;  // samples with all of these
    Signs brings = 0;
    double least_share = 1;
  } symptom;

  // So much of it in one subsystem is ordinary, and does not count towards the share.
  struct Allowance {
    Subsystem subsystem = Subsystem::unknown;
    double cores = 0;
  } allowance;

  std::string_view summary;  // what is happening
  std::string_view advice;
  std::string_view deeper;  // arguments of kheat; {function} is the one that shows it most
};

inline constexpr std::size_t kFindingRules = 17;

// Causes come before their effects: a sample counts only for the first finding that it shows.
std::span<const FindingRule, kFindingRules> finding_rules();
// The last two have no signs. Their cost is time that tasks did not get: see TroubleMeter.
extern const FindingRule& kCpuThrottled;
extern const FindingRule& kSteal;
// Null if there is none.
const FindingRule* finding_rule(std::string_view id);

// A finding's title as part of a sentence: "a fork storm", but "TLB shootdowns".
std::string in_sentence(std::string_view title);

inline std::size_t number_of(const FindingRule& rule) {
  return static_cast<std::size_t>(&rule - finding_rules().data());
}

}  // namespace kheat
