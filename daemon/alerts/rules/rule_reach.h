#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/alerts/rules/rule.h"
#include "daemon/alerts/rules/rule_costs.h"

// What rules cannot test, so that their silence is not taken for an all-clear. Pure functions.
namespace kheat {

// The machine that a rule is to run on.
struct RuleHost {
  std::vector<unsigned> cpus;  // in rising order; empty if they are not known
  bool counts_cycles = true;
  std::vector<unsigned> left_out;  // those of `cpus` that were not sampled
};

struct RuleFault {
  std::string what;   // a sentence
  std::string fix;    // a sentence
  bool total = true;  // the rule cannot fire at all
};

std::vector<RuleFault> faults_of(const AlertRule& rule, const RuleHost& host);

// The faults of the rules that are enabled, each with its fix.
std::vector<std::string> rule_warnings(const std::vector<AlertRule>& rules, const RuleHost& host);

// Why none of `rules` tests what the pattern names, as a sentence; nothing if one does. For
// modules, `known` is all the code, of any kind, that was there to be tested.
std::optional<std::string> why_untested(SubjectKey key, const std::string& pattern,
                                        std::span<const AlertRule> rules,
                                        const std::set<AlertSubject>& known);

}  // namespace kheat
