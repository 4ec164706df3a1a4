#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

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

// One [[alert]] of the configuration. It applies to each module and BPF program on its own.
struct AlertRule {
  std::string name;
  Measure measure = kCpuTime;
  std::vector<std::string> modules{"*"};  // "[kind:]glob"
  std::vector<std::string> exclude;
  std::bitset<kContextCount> contexts = std::bitset<kContextCount>().set();
  // If set, each CPU is tested alone: these, in rising order, or all if there are none.
  std::optional<std::vector<unsigned>> cpus;
  Threshold above;
  std::optional<Threshold> floor;  // for a multiple of the usual cost
  Nanos span = 10 * kSecond;       // its `for`
  std::string severity = "warning";
  bool enabled = true;

  bool watches(ImageKind kind, const std::string& module) const;
  bool watches(const Row& row) const;

  bool operator==(const AlertRule&) const = default;
};

// Each reads one key of a rule, and throws UsageError if it does not fit the keys that were set
// before it. Call them in this order.
void set_measure(AlertRule& rule, std::string_view text);
void set_above(AlertRule& rule, std::string_view text);
void set_floor(AlertRule& rule, std::string_view text);
void set_cpus(AlertRule& rule, std::string_view text);
void set_contexts(AlertRule& rule, const std::vector<std::string>& names);

// "above 4x usual and 25% for 10 s", or "waits above 50% for 10 s".
std::string describe(const AlertRule& rule);

// The CPUs that enabled rules on CPU time name. They are sampled even if they are isolated.
std::set<unsigned> cpus_sampled_for(const std::vector<AlertRule>& rules);

// What is in force where the configuration has no rule.
AlertRule default_rule();

}  // namespace kheat
