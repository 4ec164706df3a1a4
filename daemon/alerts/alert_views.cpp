#include "daemon/alerts/alert_views.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/error.h"

namespace kheat {
namespace {

std::string rule_state(const AlertRule& rule, const AlertLog& alert_log) {
  std::string state = rule.enabled ? "ok" : "disabled";
  for (const AlertLog::Entry& entry : alert_log.entries()) {
    if (entry.alert.rule() == rule.name && is_open(entry.alert) && state != "firing") {
      state = entry.alert.state();
    }
  }
  return state;
}

}  // namespace

SubjectPatterns patterns_of(std::initializer_list<RequestPatterns> lists) {
  SubjectPatterns patterns;
  for (const auto& [key, list] : lists) {
    if (list->size() > kMostRequestPatterns) {
      throw UsageError(fmt::format("there are too many patterns for a {}", name_of(key)),
                       fmt::format("the limit is {}", kMostRequestPatterns), "use a glob");
    }
    if (!list->empty()) patterns[key].assign(list->begin(), list->end());
  }
  return patterns;
}

bool was_open_in(const v1::Alert& alert, TimeRange range) {
  return wall_from_ns(alert.started_unix_ns()) <= range.to &&
         (is_open(alert) || wall_from_ns(alert.ended_unix_ns()) > range.from);
}

void mark_untested(v1::AlertsAnswer& answer, const std::string& sentence) {
  if (std::count(answer.untested().begin(), answer.untested().end(), sentence) != 0) return;
  answer.add_untested(sentence);
}

void mark_blind(v1::AlertsAnswer& answer, const AlertRule& rule) {
  for (v1::RuleStatus& status : *answer.mutable_rules()) {
    if (status.name() == rule.name && status.state() != "firing") status.set_state("blind");
  }
}

void KnownCode::add(const std::vector<LoadedImage>& loaded) {
  for (const LoadedImage& image : loaded) names_.emplace(image.kind, image.name);
}

void KnownCode::add(const QueryInput& input) {
  if (input.loaded_images) add(input.loaded_images());
  for (const Event& event : input.archive.events(input.range)) {
    if (is_loadable(event.image_kind)) names_.emplace(event.image_kind, event.name);
  }
}

void KnownCode::add(const Window& window) {
  if (!window.catalog || catalog_.lock() == window.catalog) return;
  catalog_ = window.catalog;
  for (const Image& image : window.catalog->images) names_.emplace(image.kind, image.name);
}

void mark_unable_rules(v1::AlertsAnswer& answer, const std::vector<AlertRule>& rules,
                       const RuleHost& host) {
  for (const AlertRule& rule : rules) {
    if (!rule.enabled) continue;
    for (const RuleFault& fault : faults_of(rule, host)) {
      if (!fault.total) continue;
      mark_untested(answer, fault.what);
      mark_blind(answer, rule);
    }
  }
}

SubjectPatterns subjects_asked_by(const v1::AlertsRequest& request) {
  const v1::Filter& filter = request.filter();
  v1::Filter rest = filter;
  rest.clear_modules();
  rest.clear_subsystems();
  rest.clear_functions();
  rest.clear_cgroups();
  rest.clear_kernel();
  rest.clear_hosts();
  if (rest.ByteSizeLong() != 0) {
    throw UsageError("cannot filter alerts that way", "an alert belongs to its subject and no more",
                     "use --module, --subsystem, --function, --cgroup or --finding");
  }
  SubjectPatterns asked = patterns_of({{SubjectKey::finding, &request.findings()},
                                       {SubjectKey::function, &filter.functions()},
                                       {SubjectKey::module, &filter.modules()},
                                       {SubjectKey::subsystem, &filter.subsystems()},
                                       {SubjectKey::cgroup, &filter.cgroups()}});
  for (const auto& [key, patterns] : asked) {
    for (const std::string& pattern : patterns) check_pattern(key, pattern);
  }
  return asked;
}

void mark_unwatched(v1::AlertsAnswer& answer, const SubjectPatterns& asked,
                    std::vector<AlertRule> rules, const KnownCode& known) {
  if (asked.empty()) return;
  std::erase_if(rules, [](const AlertRule& rule) { return !rule.enabled; });
  // An alert can outlast its module.
  std::set<AlertSubject> names = known.names();
  for (const v1::Alert& alert : answer.rows()) {
    if (!alert.module().empty()) names.insert(subject_of(alert));
  }
  for (const auto& [key, patterns] : asked) {
    for (const std::string& pattern : patterns) {
      if (const auto why = why_untested(key, pattern, rules, names)) mark_untested(answer, *why);
    }
  }
}

v1::AlertsAnswer list_alerts(const AlertLog& alert_log, const std::vector<AlertRule>& rules,
                             std::optional<std::uint64_t> revision) {
  v1::AlertsAnswer answer;
  for (const AlertRule& rule : rules) {
    v1::RuleStatus& status = *answer.add_rules();
    status.set_name(rule.name);
    status.set_condition(describe(rule));
    if (rule.measure != kCpuTime) status.set_measure(rule.measure.name);
    status.set_subject(std::string(name_of(rule.key())));
    status.set_state(rule_state(rule, alert_log));
  }
  for (const bool open : {true, false}) {
    for (auto entry = alert_log.entries().rbegin(); entry != alert_log.entries().rend(); ++entry) {
      if (is_open(entry->alert) == open && (!revision || entry->revision > *revision)) {
        *answer.add_rows() = entry->alert;
      }
    }
  }
  return answer;
}

void select_alerts(v1::AlertsAnswer& answer, const SubjectPatterns& asked, TimeRange range,
                   std::uint32_t limit) {
  const auto unwanted = [&](const v1::Alert& alert) {
    const AlertSubject subject = subject_of(alert);
    const auto fits_it = [&](const std::string& pattern) { return pattern_fits(pattern, subject); };
    // A blind rule may be hiding anything.
    const bool matches =
        asked.empty() || alert.module().empty() ||
        (asked.contains(subject.key) && std::ranges::any_of(asked.at(subject.key), fits_it));
    return !matches || !was_open_in(alert, range);
  };
  auto& rows = *answer.mutable_rows();
  rows.erase(std::remove_if(rows.begin(), rows.end(), unwanted), rows.end());
  const auto count = static_cast<std::uint32_t>(rows.size());
  if (limit == 0 || count <= limit) return;
  answer.set_omitted(answer.omitted() + count - limit);
  rows.erase(rows.begin() + limit, rows.end());
}

}  // namespace kheat
