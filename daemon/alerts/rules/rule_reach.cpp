#include "daemon/alerts/rules/rule_reach.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>

#include "common/text.h"

namespace kheat {
namespace {

constexpr double kFastestClock = 1e10;

std::string quoted_pattern(std::string_view pattern) { return printable(in_quotes(pattern)); }

void add_cpu_faults(const AlertRule& rule, const RuleHost& host, std::vector<RuleFault>& faults) {
  if (!rule.cpus || host.cpus.empty()) return;
  std::vector<unsigned> unsampled;
  std::ranges::set_intersection(*rule.cpus, host.left_out, std::back_inserter(unsampled));
  if (!unsampled.empty() && rule.measure == kCpuTime) {
    faults.push_back({fmt::format("Rule {} cannot test {}, which kheatd did not sample.", rule.name,
                                  name_cpus(unsampled)),
                      "Enable the rule, or try it on the time to come with --for.",
                      unsampled.size() == rule.cpus->size()});
  }
  std::vector<unsigned> absent;
  std::set_difference(rule.cpus->begin(), rule.cpus->end(), host.cpus.begin(), host.cpus.end(),
                      std::back_inserter(absent));
  if (absent.empty()) return;
  faults.push_back({fmt::format("Rule {} cannot test CPU {}: the CPUs that are online are {}.",
                                rule.name, format_cpu_list(absent), format_cpu_list(host.cpus)),
                    "Correct its cpu.", absent.size() == rule.cpus->size()});
}

void add_threshold_faults(const AlertRule& rule, const RuleHost& host,
                          std::vector<RuleFault>& faults) {
  const Threshold& least = rule.floor ? *rule.floor : rule.above;
  const bool cycles = least.unit == Threshold::Unit::cycles;
  if (cycles && !host.counts_cycles) {
    faults.push_back(
        {fmt::format("Rule {} cannot fire: cycles are not counted on this host.", rule.name),
         "Give its threshold in percent."});
    return;
  }
  const std::size_t cpus = rule.cpus ? 1 : host.cpus.size();
  if (cpus == 0 || !rule.measure.fills_cpus) return;
  if (!cycles && least.unit != Threshold::Unit::cpu) return;
  if (least.value < static_cast<double>(cpus) * (cycles ? kFastestClock : 1)) return;
  faults.push_back({fmt::format("Rule {} cannot fire: nothing can take over {} on {} CPU{}.",
                                rule.name, describe(least), cpus, cpus == 1 ? "" : "s"),
                    "Lower its threshold."});
}

// True only if the rule certainly excludes the pattern: two different globs are not compared.
bool is_excluded(const AlertRule& rule, const std::string& pattern) {
  const bool one_name = pattern.find_first_of("*?[:") == std::string::npos;
  const AlertSubject named = AlertSubject::of_kind(name_of(rule.key()), pattern);
  return std::any_of(rule.exclude.begin(), rule.exclude.end(), [&](const std::string& exclusion) {
    return exclusion == "*" || exclusion == pattern ||
           (one_name && exclusion.find(':') == std::string::npos && pattern_fits(exclusion, named));
  });
}

void add_pattern_faults(const AlertRule& rule, std::vector<RuleFault>& faults) {
  std::vector<RuleFault> found;
  const std::vector<std::string>& patterns = rule.patterns.at(rule.key());
  for (const std::string& pattern : patterns) {
    const std::string lead =
        fmt::format("Rule {} cannot test {}", rule.name, quoted_pattern(pattern));
    if (rule.key() == SubjectKey::module && is_beyond_rules(pattern)) {
      found.push_back({lead + ", which is not a kernel module or BPF program.", "Take it out."});
    } else if (is_excluded(rule, pattern)) {
      found.push_back({lead + ", which it also excludes.",
                       fmt::format("Correct its {} or its exclude.", name_of(rule.key()))});
    }
  }
  for (RuleFault& fault : found) {
    fault.total = found.size() == patterns.size();
    faults.push_back(std::move(fault));
  }
}

bool alerts_on(std::span<const AlertRule> rules, const AlertSubject& subject) {
  return std::ranges::any_of(rules, [&subject](const AlertRule& rule) {
    return rule.key() == subject.key && rule.watches(subject);
  });
}

// Which functions and cgroups there are is not known, so a pattern is held against the rules' own.
bool overlaps_a_rule(SubjectKey key, const std::string& pattern, std::span<const AlertRule> rules) {
  const auto is_asked_for = [&](const std::string& own) {
    return pattern_fits(pattern, {key, own});
  };
  return alerts_on(rules, {key, pattern}) || std::ranges::any_of(rules, [&](const AlertRule& rule) {
           return rule.key() == key && std::ranges::any_of(rule.patterns.at(key), is_asked_for);
         });
}

}  // namespace

std::vector<RuleFault> faults_of(const AlertRule& rule, const RuleHost& host) {
  std::vector<RuleFault> faults;
  add_cpu_faults(rule, host, faults);
  add_threshold_faults(rule, host, faults);
  add_pattern_faults(rule, faults);
  return faults;
}

std::vector<std::string> rule_warnings(const std::vector<AlertRule>& rules, const RuleHost& host) {
  std::vector<std::string> warnings;
  for (const AlertRule& rule : rules) {
    if (!rule.enabled) continue;
    for (const RuleFault& fault : faults_of(rule, host)) {
      warnings.push_back(fault.what + ' ' + fault.fix);
    }
  }
  return warnings;
}

std::optional<std::string> why_untested(SubjectKey key, const std::string& pattern,
                                        std::span<const AlertRule> rules,
                                        const std::set<AlertSubject>& known) {
  const std::string name = quoted_pattern(pattern);
  if (key != SubjectKey::module) {
    if (overlaps_a_rule(key, pattern, rules)) return std::nullopt;
    return fmt::format("No rule watches the {} {}.", name_of(key), name);
  }
  if (pattern == "*" || pattern == "builtin:*") return std::nullopt;
  bool names_a_module = false;
  bool names_other_code = is_beyond_rules(pattern);
  std::vector<std::string> modules;
  for (const AlertSubject& code : known) {
    if (code.is_module()) modules.push_back(code.name);
    if (code.key != key || !pattern_fits(pattern, code)) continue;
    if (alerts_on(rules, code)) return std::nullopt;
    (code.is_module() || code.image == ImageKind::vmlinux ? names_a_module : names_other_code) =
        true;
  }
  if (names_a_module) return fmt::format("No rule watches {}.", name);
  if (names_other_code) {
    return fmt::format("{} is not tested: it is not a kernel module or BPF program.", name);
  }
  const std::vector<std::string> near = near_matches(pattern.substr(0, 80), modules);
  return fmt::format("{} matches no loaded module or BPF program, and no built-in that has run{}",
                     name,
                     near.empty() ? "." : fmt::format("; did you mean {}?", printable(near[0])));
}

}  // namespace kheat
