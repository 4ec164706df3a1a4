#include "daemon/config/alert_config.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "common/text.h"
#include "daemon/alerts/sinks/sink_setup.h"
#include "daemon/base/files.h"
#include "daemon/config/event_config.h"
#include "daemon/config/sink_config.h"
#include "daemon/kernel/cpus.h"

namespace kheat {
namespace {

constexpr std::size_t kMostRules = 64;
constexpr std::size_t kMostSinks = 16;
constexpr std::size_t kMostRulePatterns = 100;

template <typename Named>
bool name_is_taken(const std::vector<Named>& earlier, const std::string& name) {
  return std::any_of(earlier.begin(), earlier.end(),
                     [&name](const Named& other) { return other.name == name; });
}

template <typename Named>
std::string read_name(const Setting& setting, const std::vector<Named>& earlier) {
  std::string name(trim(setting.text()));
  if (name.empty() || name.size() > 100 || printable(name) != name) {
    throw setting.error("a name is one line of 1 to 100 bytes", R"(write it like "hot-module")");
  }
  if (name_is_taken(earlier, name)) {
    throw setting.error(fmt::format("{} is taken", in_quotes(name)), "give each a name of its own");
  }
  return name;
}

std::vector<std::string> bounded(const Setting& setting, std::vector<std::string> entries) {
  if (entries.size() > kMostRulePatterns) {
    throw setting.error(fmt::format("it has more than {} entries", kMostRulePatterns), "use globs");
  }
  return entries;
}

// A list, or one text with commas in it.
std::vector<std::string> read_words(const Setting& setting) {
  std::vector<std::string> words;
  for (const std::string& text : setting.texts()) {
    for (const std::string_view piece : split(text, ',')) {
      for (const std::string_view word : split_words(piece)) words.emplace_back(word);
    }
  }
  return bounded(setting, std::move(words));
}

// A function's or a cgroup's name may have commas and blanks in it.
std::vector<std::string> read_patterns(const Setting& setting, SubjectKey key) {
  const bool is_text = key == SubjectKey::function || key == SubjectKey::cgroup;
  std::vector<std::string> patterns =
      bounded(setting, is_text ? setting.texts() : read_words(setting));
  for (const std::string& pattern : patterns) {
    setting.explaining([&] { check_pattern(key, pattern); });
    const std::size_t colon = pattern.find(':');
    if (key == SubjectKey::module && colon != std::string::npos &&
        (!image_kind_named(lower_case(pattern.substr(0, colon))) || is_beyond_rules(pattern))) {
      throw setting.error(fmt::format("rules cannot watch {}", in_quotes(pattern)),
                          R"(name kernel code, like "zfs", "nf_*", "bpf:*" or "builtin:*")");
    }
  }
  return patterns;
}

void read_rule_scope(const Setting& table, AlertRule& rule) {
  SubjectPatterns patterns;
  for (const SubjectKey key : kSubjectKeys) {
    const Setting* it = table.find(std::string(name_of(key)));
    if (it == nullptr) continue;
    patterns[key] = read_patterns(*it, key);
    if (patterns[key].empty()) {
      throw it->error(fmt::format("it names no {}", name_of(key)), R"(write "*" for all)");
    }
    it->explaining([&] { set_patterns(rule, patterns); });
  }
  if (const Setting* it = table.find("exclude")) set_exclude(rule, read_patterns(*it, rule.key()));
  if (const Setting* it = table.find("context")) {
    const std::vector<std::string> names = read_words(*it);
    it->explaining([&] { set_contexts(rule, names); });
  }
  if (const Setting* it = table.find("cpu")) {
    const std::string list = fmt::format("{}", fmt::join(it->texts(), ","));
    it->explaining([&] { set_cpus(rule, list); });
  }
}

// Asks sysfs, which needs no privilege. The event's name has a dash on x86 and an underscore on
// Arm.
bool a_pmu_counts_cycles() {
  const std::string devices = "/sys/bus/event_source/devices/";
  const std::vector<std::string> names = list_directory(devices);
  return std::any_of(names.begin(), names.end(), [&devices](const std::string& name) {
    return path_exists(devices + name + "/events/cpu-cycles") ||
           path_exists(devices + name + "/events/cpu_cycles");
  });
}

void add_alert_rule(const Setting& table, Config& config) {
  std::vector<AlertRule>& rules = config.alerts.rules;
  if (rules.size() >= kMostRules) {
    throw table.error(fmt::format("there are more than {} rules", kMostRules),
                      "one rule can watch many modules");
  }
  AlertRule rule{.name = read_name(table.need("name", R"("hot-module")"), rules)};
  if (const Setting* it = table.find("measure")) {
    it->parsed([&rule](std::string_view text) { set_measure(rule, text); });
  }
  if (const Setting* it = table.find("event")) {
    if (table.find("measure") != nullptr) {
      throw it->error("the rule has a measure too", "leave one out");
    }
    rule.measure = it->parsed(event_named);
  }
  table.need("above", R"("25%")").parsed([&rule](std::string_view text) { set_above(rule, text); });
  if (const Setting* it = table.find("floor")) {
    it->parsed([&rule](std::string_view text) { set_floor(rule, text); });
  }
  read_rule_scope(table, rule);
  if (const Setting* it = table.find("for")) rule.span = it->duration(kSecond, kLongestRuleSpan);
  if (const Setting* it = table.find("severity")) {
    rule.severity = it->choice({"info", "warning", "critical"});
  }
  if (const Setting* it = table.find("enabled")) rule.enabled = it->flag();
  if (rule.enabled && !rule.measure.trace.empty()) config.trace.always.emplace(rule.measure.trace);
  if (rule.enabled && rule.measure.is_event) keep_event_on(table, rule.measure, config);
  rules.push_back(std::move(rule));
}

void add_sink(const Setting& table, Config& config) {
  std::vector<SinkOptions>& sinks = config.alerts.sinks;
  if (sinks.size() >= kMostSinks) {
    throw table.error(fmt::format("there are more than {} sinks", kMostSinks));
  }
  SinkOptions sink = read_sink(table);
  const std::string usual_name = sink.name;
  for (int n = 2; name_is_taken(sinks, sink.name); ++n) {
    sink.name = fmt::format("{}-{}", usual_name, n);
  }
  if (const Setting* it = table.find("name")) sink.name = read_name(*it, sinks);
  sinks.push_back(std::move(sink));
}

}  // namespace

ConfigSection alert_section() {
  return {"alert",
          {"name", "measure", "event", "module", "subsystem", "function", "cgroup", "finding",
           "exclude", "context", "cpu", "above", "floor", "for", "severity", "enabled"},
          add_alert_rule,
          true};
}

ConfigSection sink_section() { return {"sink", sink_keys(), add_sink, true}; }

RuleHost this_rule_host() { return {.cpus = online_cpus("")}; }

std::vector<std::string> alert_warnings(const AlertOptions& options,
                                        const CollectorOptions& sampling) {
  RuleHost host = this_rule_host();
  host.counts_cycles = !sampling.disable.contains("cycles") && a_pmu_counts_cycles();
  std::vector<std::string> warnings = rule_warnings(options.rules, host);
  for (const SinkOptions& sink : options.sinks) {
    for (std::string& warning : sink_warnings(sink)) warnings.push_back(std::move(warning));
    if (auto advice = sink_advice(sink)) warnings.push_back(std::move(*advice));
  }
  return warnings;
}

}  // namespace kheat
