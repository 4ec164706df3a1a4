#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/alerts/rules/subject.h"
#include "daemon/model/window.h"

namespace kheat {

struct Threshold {
  enum class Unit : std::uint8_t { cpu, host, cycles, usual, count, bytes };

  Unit unit = Unit::cpu;
  double value = 0;  // cores, a share of all CPUs, a factor, or so many per second

  bool operator==(const Threshold&) const = default;
};

// Reads "25%", "1.5 CPUs", "5% of host", "500 Mcycles/s", "4x usual", "500/s" or "2 MB/s". Throws
// UsageError.
Threshold parse_threshold(std::string_view text);
std::string describe(const Threshold& threshold);

inline constexpr Nanos kLongestRuleSpan = kHour;
// The floor of a "4x usual" rule that states none: about one sample a second.
inline constexpr Threshold kLeastFloor{Threshold::Unit::cpu, 0.01};

// One [[alert]] of the configuration. It applies to each of its subjects on its own.
struct AlertRule {
  std::string name;
  Measure measure = kCpuTime;
  SubjectPatterns patterns{{SubjectKey::module, {"*"}}};  // never empty
  std::vector<std::string> exclude;                       // patterns for key()
  std::bitset<kContextCount> contexts = std::bitset<kContextCount>().set();
  // If set, each CPU is tested alone: these, in rising order, or all if there are none.
  std::optional<std::vector<unsigned>> cpus;
  Threshold above;
  std::optional<Threshold> floor;  // for a multiple of the usual cost
  Nanos span = 10 * kSecond;       // its `for`
  std::string severity = "warning";
  bool enabled = true;

  // What it alerts on. Its other keys only narrow the samples that count.
  SubjectKey key() const { return patterns.begin()->first; }
  bool has(SubjectKey key) const { return patterns.contains(key); }
  // Whether the rule's patterns for the subject's key take it in.
  bool watches(const AlertSubject& subject) const;
  // By its context and its CPU.
  bool watches(const Row& row) const;

  bool operator==(const AlertRule&) const = default;
};

// Each reads one key of a rule, and throws UsageError if it does not fit the keys that were set
// before it. Call them in this order.
void set_measure(AlertRule& rule, std::string_view text);
void set_above(AlertRule& rule, std::string_view text);
void set_floor(AlertRule& rule, std::string_view text);
void set_patterns(AlertRule& rule, SubjectPatterns patterns);
void set_exclude(AlertRule& rule, std::vector<std::string> patterns);
void set_cpus(AlertRule& rule, std::string_view text);
void set_contexts(AlertRule& rule, const std::vector<std::string>& names);

// "above 4x usual and 25% for 10 s", or "waits above 50% for 10 s".
std::string describe(const AlertRule& rule);

// The CPUs that enabled rules on CPU time name. They are sampled even if they are isolated.
std::set<unsigned> cpus_sampled_for(const std::vector<AlertRule>& rules);

// These two are in force where the configuration has no rule.
AlertRule hot_module_rule();
AlertRule harmful_finding_rule();

}  // namespace kheat
