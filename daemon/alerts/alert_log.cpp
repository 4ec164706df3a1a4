#include "daemon/alerts/alert_log.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "daemon/alerts/rules/evidence.h"
#include "daemon/query/findings/finding_rules.h"

namespace kheat {
namespace {

constexpr int kMostRelated = 16;

std::string summary_of(const v1::Alert& alert) {
  const std::string length =
      format_duration(Nanos(alert.ended_unix_ns() - alert.started_unix_ns()));
  if (alert.module().empty()) {
    return is_open(alert)
               ? fmt::format("rule {} is blind: {}", alert.rule(), alert.reason())
               : fmt::format("rule {} was blind for {}: {}", alert.rule(), length, alert.reason());
  }
  const bool is_cpu = !alert.has_measure();
  const std::string subject =
      (is_cpu ? "" : alert.measure() + " in ") + describe(subject_of(alert));
  const bool is_finding = subject_of(alert).key == SubjectKey::finding;
  std::string whole = is_cpu ? " of one CPU" : alert.has_whole() ? " of " + alert.whole() : "";
  if (!is_open(alert)) {
    return fmt::format("{} {} for {}, at up to {}{}{}", subject,
                       is_finding ? "went on"
                       : is_cpu   ? "ran hot"
                                  : "were high",
                       length, cost_text(alert, alert.peak_cores(), 0), whole,
                       alert.reason().empty() ? "" : "; " + alert.reason());
  }
  const std::string usual = alert.usual_unknown()
                                ? "since sampling began"
                                : "usually " + cost_text(alert, alert.usual_cores(), 1);
  if (alert.has_cpu()) whole = fmt::format(" {} CPU {}", whole.empty() ? "on" : "of", alert.cpu());
  const bool plural = is_finding && subject.ends_with('s');
  return fmt::format("{} {} {}{} ({})", subject,
                     !is_cpu  ? "reach"
                     : plural ? "take"
                              : "takes",
                     cost_text(alert, alert.cores(), 0), whole, usual);
}

// Writes what depends on the alert's state.
void put_into_words(v1::Alert& alert) {
  alert.set_summary(summary_of(alert));
  if (alert.module().empty() || alert.has_measure()) return;
  const auto moment = [](std::int64_t unix_ns) {
    const std::string text = format_rfc3339(wall_from_ns(unix_ns));
    return text.substr(0, text.find('.')) + 'Z';
  };
  alert.set_command("kheat why --since " + moment(alert.started_unix_ns()) +
                    (is_open(alert) ? "" : " --until " + moment(alert.ended_unix_ns())));
}

v1::Alert new_alert(const AlertRule& rule, const Transition& transition) {
  v1::Alert alert;
  alert.set_rule(rule.name);
  alert.set_severity(rule.severity);
  alert.set_condition(describe(rule));
  if (rule.measure != kCpuTime) {
    alert.set_measure(rule.measure.name);
    alert.set_unit(std::string(name_of(rule.measure.unit)));
    if (rule.measure.is_time()) alert.set_whole(std::string(rule.measure.whole));
  }
  alert.set_started_unix_ns(ns_of(transition.began));
  alert.set_fired_unix_ns(ns_of(transition.time));
  if (transition.kind == Transition::Kind::blinded) {
    alert.set_state("blind");
    alert.set_reason(transition.reason);
  } else {
    alert.set_state("firing");
    alert.set_module(transition.subject.name);
    alert.set_kind(std::string(transition.subject.kind()));
    if (transition.subject.key == SubjectKey::finding) {
      alert.set_explanation(std::string(finding_rule(transition.subject.name)->summary));
    }
    alert.set_cores(transition.cores);
    alert.set_peak_cores(transition.peak_cores);
    alert.set_usual_cores(transition.usual_cores);
    alert.set_usual_unknown(transition.usual_unknown);
    if (rule.above.unit != Threshold::Unit::cycles) alert.set_threshold_cores(transition.threshold);
    if (transition.cycles_per_second > 0) alert.set_cycles_per_second(transition.cycles_per_second);
    if (transition.cpu != kAnyCpu) alert.set_cpu(transition.cpu);
  }
  put_into_words(alert);
  return alert;
}

}  // namespace

std::string cost_text(const v1::Alert& alert, double cost, int decimals) {
  if (!alert.has_unit() || alert.unit() == name_of(Unit::nanoseconds)) {
    return fmt::format("{:.{}f}%", 100 * cost, decimals);
  }
  return fmt::format("{:.{}f}{}/s", cost, decimals,
                     alert.unit() == name_of(Unit::bytes) ? " B" : "");
}

AlertSubject subject_of(const v1::Alert& alert) {
  return AlertSubject::of_kind(alert.kind(), alert.module());
}

bool was_raised_by(const v1::Alert& alert, const AlertRule& rule) {
  return alert.rule() == rule.name &&
         (alert.has_measure() ? alert.measure() : kCpuTime.name) == rule.measure.name;
}

v1::Alert AlertLog::Entry::with_evidence() const {
  v1::Alert whole = alert;
  if (evidence.empty() || !whole.mutable_evidence()->ParseFromString(evidence)) {
    whole.clear_evidence();
  }
  if (latest_evidence.empty() ||
      !whole.mutable_latest_evidence()->ParseFromString(latest_evidence)) {
    whole.clear_latest_evidence();
  }
  return whole;
}

v1::Alert AlertLog::Entry::as_raised() const {
  v1::Alert raised = with_evidence();
  raised.set_state(alert.module().empty() ? "blind" : "firing");
  raised.clear_ended_unix_ns();
  if (!alert.module().empty()) raised.clear_reason();
  put_into_words(raised);
  return raised;
}

AlertLog::AlertLog(const v1::AlertFile& file) : last_id_(file.last_id()) {
  for (const v1::AlertFile::Entry& entry : file.entries()) {
    entries_.push_back({entry.alert(), entry.evidence(), entry.latest_evidence()});
    if (entry.alert().incident() == 0) entries_.back().alert.set_incident(entry.alert().id());
  }
}

v1::AlertFile AlertLog::to_file() const {
  v1::AlertFile file;
  file.set_last_id(last_id_);
  for (const Entry& entry : entries_) {
    v1::AlertFile::Entry& stored = *file.add_entries();
    *stored.mutable_alert() = entry.alert;
    stored.set_evidence(entry.evidence);
    stored.set_latest_evidence(entry.latest_evidence);
  }
  return file;
}

std::optional<std::uint64_t> AlertLog::apply(const AlertRule& rule, const Transition& transition,
                                             const v1::Evidence* evidence) {
  Entry* open = open_entry(rule.name, transition.subject);
  if (transition.kind == Transition::Kind::fired || transition.kind == Transition::Kind::blinded) {
    if (open != nullptr) return std::nullopt;
    forget_oldest();
    if (transition.kind == Transition::Kind::fired) ++fired_[rule.name];
    Entry entry{.alert = new_alert(rule, transition), .revision = ++revision_};
    entry.alert.set_id(++last_id_);
    entry.alert.set_incident(last_id_);
    if (evidence != nullptr) {
      entry.evidence = evidence->SerializeAsString();
      *entry.alert.mutable_at_firing() = gist_of(transition.subject, *evidence);
    }
    entries_.push_back(std::move(entry));
    return last_id_;
  }
  if (open == nullptr) return std::nullopt;
  if (transition.kind == Transition::Kind::peaked) {
    open->alert.set_peak_cores(transition.peak_cores);
    return std::nullopt;
  }
  if (transition.kind == Transition::Kind::lasted) {
    if (evidence == nullptr || evidence->cores() <= 0) return std::nullopt;
    open->latest_evidence = evidence->SerializeAsString();
    *open->alert.mutable_latest() = gist_of(transition.subject, *evidence);
  } else {
    if (!transition.reason.empty()) open->alert.set_reason(transition.reason);
    resolve(*open, transition.time);
  }
  return open->alert.id();
}

std::vector<FiringAlert> AlertLog::firing(const std::vector<AlertRule>& rules) const {
  std::vector<FiringAlert> alerts;
  for (const Entry& entry : entries_) {
    if (entry.alert.state() != "firing") continue;
    const auto rule = std::ranges::find(rules, entry.alert.rule(), &AlertRule::name);
    if (rule != rules.end()) alerts.push_back({entry.alert.id(), &*rule, subject_of(entry.alert)});
  }
  return alerts;
}

void AlertLog::join(const AlertPairs& pairs) {
  std::set<std::uint64_t> grown;
  for (const auto& [one_id, other_id] : pairs) {
    const Entry* one = find(one_id);
    const Entry* other = find(other_id);
    if (one == nullptr || other == nullptr) continue;
    const std::uint64_t kept = std::min(one->alert.incident(), other->alert.incident());
    const std::uint64_t gone = std::max(one->alert.incident(), other->alert.incident());
    if (kept == gone) continue;
    for (Entry& entry : entries_) {
      if (entry.alert.incident() == gone) entry.alert.set_incident(kept);
    }
    grown.insert(kept);
    // So that it is saved. No alert has changed its state, so no follower hears of it.
    ++revision_;
  }
  for (const std::uint64_t incident : grown) relate(incident);
}

void AlertLog::relate(std::uint64_t incident) {
  std::set<AlertSubject> subjects;
  for (const Entry& entry : entries_) {
    if (entry.alert.incident() == incident) subjects.insert(subject_of(entry.alert));
  }
  for (Entry& entry : entries_) {
    if (entry.alert.incident() != incident) continue;
    entry.alert.clear_related();
    for (const AlertSubject& subject : subjects) {
      if (entry.alert.related_size() == kMostRelated) break;
      if (subject != subject_of(entry.alert)) entry.alert.add_related(describe(subject));
    }
  }
}

const AlertLog::Entry* AlertLog::find(std::uint64_t id) const {
  const auto found = std::find_if(entries_.begin(), entries_.end(),
                                  [id](const Entry& entry) { return entry.alert.id() == id; });
  return found == entries_.end() ? nullptr : &*found;
}

std::vector<v1::Alert> AlertLog::close_all_but(const std::vector<AlertRule>& rules, WallTime now) {
  std::vector<v1::Alert> closed;
  for (Entry& entry : entries_) {
    const auto is_its_rule = [&](const AlertRule& rule) {
      return was_raised_by(entry.alert, rule);
    };
    if (!is_open(entry.alert) || std::any_of(rules.begin(), rules.end(), is_its_rule)) continue;
    if (!entry.alert.module().empty()) entry.alert.set_reason("its rule was removed");
    resolve(entry, now);
    closed.push_back(entry.with_evidence());
  }
  return closed;
}

AlertLog::Entry* AlertLog::open_entry(const std::string& rule, const AlertSubject& subject) {
  const auto found = std::find_if(entries_.rbegin(), entries_.rend(), [&](const Entry& entry) {
    return is_open(entry.alert) && entry.alert.rule() == rule && subject_of(entry.alert) == subject;
  });
  return found == entries_.rend() ? nullptr : &*found;
}

void AlertLog::resolve(Entry& entry, WallTime now) {
  entry.alert.set_state("resolved");
  entry.alert.set_ended_unix_ns(ns_of(std::max(now, wall_from_ns(entry.alert.fired_unix_ns()))));
  put_into_words(entry.alert);
  entry.revision = ++revision_;
}

std::optional<WallTime> AlertLog::forgotten_until() const {
  const auto first = first_to_end();
  if (last_id_ <= entries_.size() || first == entries_.end() || is_open(first->alert)) {
    return std::nullopt;
  }
  return wall_from_ns(first->alert.ended_unix_ns());
}

// The resolved alert that ended first, or an open alert if none is resolved.
std::vector<AlertLog::Entry>::const_iterator AlertLog::first_to_end() const {
  return std::min_element(entries_.begin(), entries_.end(), [](const Entry& a, const Entry& b) {
    return std::pair(is_open(a.alert), a.alert.ended_unix_ns()) <
           std::pair(is_open(b.alert), b.alert.ended_unix_ns());
  });
}

void AlertLog::forget_oldest() {
  const auto is_over = [](const Entry& entry) { return !is_open(entry.alert); };
  auto resolved =
      static_cast<std::size_t>(std::count_if(entries_.begin(), entries_.end(), is_over));
  for (; resolved >= kMostResolved; --resolved) {
    entries_.erase(first_to_end());
    ++forgotten_;
  }
}

}  // namespace kheat
