#include "daemon/alerts/rules/rule.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "common/error.h"
#include "common/event_names.h"
#include "common/text.h"
#include "daemon/query/findings/finding_rules.h"

namespace kheat {
namespace {

struct ThresholdSpelling {
  Threshold::Unit unit;
  double scale;
  std::string_view words;  // each without its blanks
};

constexpr std::array kThresholdSpellings{
    ThresholdSpelling{Threshold::Unit::cpu, 0.01, "% %cpu %ofcpu %ofacpu %ofonecpu %ofonecore"},
    ThresholdSpelling{Threshold::Unit::cpu, 1, "cpu cpus core cores"},
    ThresholdSpelling{Threshold::Unit::host, 0.01, "%ofhost %host %ofthehost %ofallcpus"},
    ThresholdSpelling{Threshold::Unit::cycles, 1, "cycles/s cycles/sec"},
    ThresholdSpelling{Threshold::Unit::cycles, 1e3, "kcycles/s kcycles/sec"},
    ThresholdSpelling{Threshold::Unit::cycles, 1e6, "mcycles/s mcycles/sec mhz"},
    ThresholdSpelling{Threshold::Unit::cycles, 1e9, "gcycles/s gcycles/sec ghz"},
    ThresholdSpelling{Threshold::Unit::usual, 1, "xusual x ×usual × *usual timesusual"},
    ThresholdSpelling{Threshold::Unit::count, 1, "/s /sec persecond"},
    ThresholdSpelling{Threshold::Unit::count, 1e3, "k/s k/sec"},
    ThresholdSpelling{Threshold::Unit::bytes, 1, "b/s bytes/s"},
    ThresholdSpelling{Threshold::Unit::bytes, 1e3, "kb/s"},
    ThresholdSpelling{Threshold::Unit::bytes, 1e6, "mb/s"},
};

std::string without_blanks(std::string_view text) {
  std::string packed = lower_case(text);
  // The last two are the no-break spaces that word processors put before a percent sign.
  for (const std::string_view blank : {" ", "\t", "\u00a0", "\u202f"}) {
    for (std::size_t at = 0; (at = packed.find(blank, at)) != std::string::npos;) {
      packed.erase(at, blank.size());
    }
  }
  return packed;
}

const ThresholdSpelling* spelling_of(std::string_view unit) {
  for (const ThresholdSpelling& spelling : kThresholdSpellings) {
    const std::vector<std::string_view> words = split_words(spelling.words);
    if (std::find(words.begin(), words.end(), unit) != words.end()) return &spelling;
  }
  return nullptr;
}

bool suits(const Threshold& threshold, const Measure& measure) {
  switch (threshold.unit) {
    case Threshold::Unit::cpu:
      return measure.is_time();
    case Threshold::Unit::host:
      return measure.fills_cpus;
    case Threshold::Unit::cycles:
      return measure == kCpuTime;
    case Threshold::Unit::count:
      return measure.unit == Unit::count;
    case Threshold::Unit::bytes:
      return measure.unit == Unit::bytes;
    case Threshold::Unit::usual:
      break;
  }
  return true;
}

Threshold threshold_for(const Measure& measure, std::string_view text) {
  const Threshold threshold = parse_threshold(text);
  if (suits(threshold, measure)) return threshold;
  const std::string example = measure.is_time() ? fmt::format(R"("25%" of {})", measure.whole)
                              : measure.unit == Unit::bytes ? R"("2 MB/s")"
                                                            : R"("500/s")";
  throw UsageError(
      fmt::format("a rule on {} cannot test for {}", measure.name, describe(threshold)), {},
      "give a threshold such as " + example);
}

}  // namespace

Threshold parse_threshold(std::string_view text) {
  const auto refuse = [text](const std::string& cause) {
    return UsageError(fmt::format("{} is not a threshold", in_quotes(text)), cause,
                      R"(write it like "25%", "5% of host", "500 Mcycles/s" or "4x usual")");
  };
  const std::string_view start = trim(text.substr(0, 200));
  double amount = 0;
  const auto number = std::from_chars(start.begin(), start.end(), amount);
  if (number.ec != std::errc{} || !std::isfinite(amount)) throw refuse("a number is missing");
  const std::string unit = without_blanks({number.ptr, start.end()});
  const ThresholdSpelling* spelling = spelling_of(unit);
  if (unit.empty()) throw refuse("it has no unit");
  if (unit.starts_with(',')) {
    throw refuse("write decimals with a point, and thousands with nothing");
  }
  if (spelling == nullptr) throw refuse("its unit is not known");

  const Threshold threshold{spelling->unit, amount * spelling->scale};
  if (threshold.value <= 0) throw refuse("it is not above zero");
  if (threshold.unit == Threshold::Unit::host && threshold.value >= 1) {
    throw refuse("nothing can take more than all of the host");
  }
  if (threshold.unit == Threshold::Unit::usual && threshold.value <= 1) {
    throw refuse("the usual cost itself would break it");
  }
  return threshold;
}

std::string describe(const Threshold& threshold) {
  switch (threshold.unit) {
    case Threshold::Unit::cpu:
      return fmt::format("{:g}%", threshold.value * 100);
    case Threshold::Unit::host:
      return fmt::format("{:g}% of host", threshold.value * 100);
    case Threshold::Unit::cycles:
      return fmt::format("{:g} Mcycles/s", threshold.value / 1e6);
    case Threshold::Unit::count:
      return fmt::format("{:.10g}/s", threshold.value);
    case Threshold::Unit::bytes:
      return fmt::format("{:g} MB/s", threshold.value / 1e6);
    case Threshold::Unit::usual:
      break;
  }
  return fmt::format("{:g}x usual", threshold.value);
}

bool AlertRule::watches(const AlertSubject& subject) const {
  const auto watches_it = [&](const std::string& it) { return pattern_watches(it, subject); };
  const auto fits_it = [&](const std::string& it) { return pattern_fits(it, subject); };
  return has(subject.key) && std::ranges::any_of(patterns.at(subject.key), watches_it) &&
         (subject.key != key() || std::ranges::none_of(exclude, fits_it));
}

bool AlertRule::watches(const Row& row) const {
  // A guest's time has no code that kheat knows, but it has a cgroup.
  if (row.context == Context::guest && key() != SubjectKey::cgroup) return false;
  if (!contexts[static_cast<std::size_t>(row.context)]) return false;
  return !cpus || cpus->empty() || std::binary_search(cpus->begin(), cpus->end(), row.cpu);
}

void set_measure(AlertRule& rule, std::string_view text) {
  if (looks_like_event(trim(text))) {
    rule.measure = event_measure(usual_event_name(text));
    return;
  }
  const Measure* named = measure_named(lower_case(trim(text)));
  if (named != nullptr && named->has(kByModule)) {
    rule.measure = *named;
    return;
  }
  std::vector<std::string_view> names;
  for (const Measure* measure : known_measures()) {
    if (measure->has(kByModule)) names.push_back(measure->name);
  }
  throw UsageError(fmt::format("rules cannot test {}", in_quotes(text)),
                   named != nullptr ? "no module is charged for it" : "there is no such measure",
                   fmt::format("use one of {}, or an event", fmt::join(names, ", ")));
}

void set_above(AlertRule& rule, std::string_view text) {
  rule.above = threshold_for(rule.measure, text);
}

void set_floor(AlertRule& rule, std::string_view text) {
  rule.floor = threshold_for(rule.measure, text);
  if (rule.above.unit != Threshold::Unit::usual) {
    throw UsageError("only a multiple of the usual cost has a floor", {},
                     R"(remove it, or write a threshold such as "4x usual")");
  }
  if (rule.floor->unit == Threshold::Unit::usual || rule.floor->unit == Threshold::Unit::cycles) {
    throw UsageError("a floor is a share of one CPU or of the host", {},
                     R"(write it like "25%" or "2% of host")");
  }
}

void set_patterns(AlertRule& rule, SubjectPatterns patterns) {
  if (patterns.empty()) return;
  for (const auto& [key, list] : patterns) {
    const bool needs_samples =
        key == SubjectKey::finding || (key == SubjectKey::subsystem && !rule.measure.is_event);
    if ((needs_samples && rule.measure != kCpuTime) ||
        (key == SubjectKey::cgroup && !rule.measure.has(kByThread))) {
      throw UsageError(fmt::format("{}s are not told apart by {}", rule.measure.noun, name_of(key)),
                       {},
                       fmt::format("leave the {} or the measure out of this rule", name_of(key)));
    }
    for (const std::string& pattern : list) check_pattern(key, pattern);
  }
  rule.patterns = std::move(patterns);
}

void set_exclude(AlertRule& rule, std::vector<std::string> patterns) {
  for (const std::string& pattern : patterns) check_pattern(rule.key(), pattern);
  rule.exclude = std::move(patterns);
}

void set_cpus(AlertRule& rule, std::string_view text) {
  if (!rule.measure.has(kByCpu) || (rule.measure.is_time() && !rule.measure.fills_cpus)) {
    throw UsageError(fmt::format("a single CPU cannot be tested for {}", rule.measure.name), {},
                     "leave the CPUs out of this rule");
  }
  if (rule.above.unit == Threshold::Unit::usual || rule.above.unit == Threshold::Unit::host) {
    throw UsageError(fmt::format("a single CPU cannot be tested for {}", describe(rule.above)), {},
                     R"(give a threshold such as "5%")");
  }
  if (rule.above.unit == Threshold::Unit::cpu && rule.above.value >= 1) {
    throw UsageError("nothing can take more than all of a single CPU", {},
                     "give a threshold below 100%");
  }
  const std::string word = lower_case(trim(text));
  const bool any = word == "any" || word == "all" || word == "each" || word == "*";
  rule.cpus = any ? std::vector<unsigned>() : parse_cpu_list(word);
  if (!any && rule.cpus->empty()) {
    throw UsageError("it names no CPU", {}, R"(write "any", or a list such as "2-7")");
  }
}

void set_contexts(AlertRule& rule, const std::vector<std::string>& names) {
  if (!rule.measure.has(kByContext)) {
    throw UsageError(fmt::format("{}s are not told apart by context", rule.measure.noun), {},
                     "leave the context out of this rule");
  }
  const bool kernel_only = rule.has(SubjectKey::module) || rule.has(SubjectKey::subsystem) ||
                           rule.has(SubjectKey::finding);
  const std::string fix =
      fmt::format("use {}syscall, kthread, softirq or hardirq", kernel_only ? "" : "user, ");
  if (names.empty()) throw UsageError("it names no context", {}, fix);
  rule.contexts.reset();
  for (const std::string& name : names) {
    const std::optional<Context> context = context_named(lower_case(trim(name)));
    if (!context || *context == Context::guest || (kernel_only && *context == Context::user)) {
      throw UsageError(fmt::format("{} is not a context that this rule can watch", in_quotes(name)),
                       {}, fix);
    }
    rule.contexts.set(static_cast<std::size_t>(*context));
  }
}

std::string describe(const AlertRule& rule) {
  std::string text = rule.measure == kCpuTime ? "" : rule.measure.name + ' ';
  text += "above " + describe(rule.above);
  if (rule.floor) text += " and " + describe(*rule.floor);
  if (rule.cpus) text += " on a single CPU";
  if (!rule.contexts.all()) {
    std::vector<std::string_view> names;
    for (std::size_t i = 0; i < kContextCount; ++i) {
      if (rule.contexts[i]) names.push_back(name_of(static_cast<Context>(i)));
    }
    text += fmt::format(" in {}", fmt::join(names, " and "));
  }
  for (const auto& [key, list] : rule.patterns) {
    if (key != rule.key()) text += fmt::format(" in {} {}", name_of(key), fmt::join(list, " or "));
  }
  return text + " for " + format_duration(rule.span);
}

std::set<unsigned> cpus_sampled_for(const std::vector<AlertRule>& rules) {
  std::set<unsigned> cpus;
  for (const AlertRule& rule : rules) {
    if (!rule.enabled || !rule.cpus || rule.measure != kCpuTime) continue;
    cpus.insert(rule.cpus->begin(), rule.cpus->end());
  }
  return cpus;
}

AlertRule hot_module_rule() {
  // The excluded modules' cost follows the load of virtual machines, so a rise is no fault.
  return {.name = "hot-module",
          .patterns = {{SubjectKey::module, {"*", "builtin:*"}}},
          .exclude = {"kvm", "kvm_intel", "kvm_amd", "vhost*"},
          .above = {Threshold::Unit::usual, 4},
          .floor = Threshold{Threshold::Unit::cpu, 0.25}};
}

AlertRule harmful_finding_rule() {
  std::vector<std::string> ids;
  for (const FindingRule& finding : finding_rules()) {
    if (finding.harmful) ids.emplace_back(finding.id);
  }
  std::ranges::sort(ids);
  // A finding costs nothing where it is ordinary, so the threshold need not follow the usual cost.
  return {.name = "harmful-finding",
          .patterns = {{SubjectKey::finding, ids}},
          .above = {Threshold::Unit::cpu, 0.2}};
}

}  // namespace kheat
