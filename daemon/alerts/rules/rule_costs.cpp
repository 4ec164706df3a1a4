#include "daemon/alerts/rules/rule_costs.h"

#include <algorithm>

#include "daemon/model/charging.h"
#include "daemon/model/frame_roles.h"
#include "daemon/model/owner.h"
#include "daemon/query/engine/cgroups.h"

namespace kheat {
namespace {

// A name stands for one cgroup with all below it. A glob stands for each that it matches, by title.
std::vector<AlertSubject> cgroups_watched(const AlertRule& rule, const std::string& path) {
  const auto matches = [&path](const std::string& pattern) {
    return cgroup_matches(pattern, path);
  };
  std::vector<AlertSubject> subjects;
  if (rule.key() == SubjectKey::cgroup && std::ranges::any_of(rule.exclude, matches)) return {};
  for (const std::string& pattern : rule.patterns.at(SubjectKey::cgroup)) {
    if (!matches(pattern)) continue;
    subjects.emplace_back(SubjectKey::cgroup, is_glob(pattern) ? cgroup_title(path) : pattern);
  }
  return subjects;
}

}  // namespace

RowSource row_source_for(const AlertRule& rule) {
  const auto modules = rule.patterns.find(SubjectKey::module);
  return {rule.measure,
          modules == rule.patterns.end() || std::ranges::count(modules->second, "*") != 0};
}

Needs needs_of(std::span<const AlertRule> rules) {
  Needs needs{.processes = false, .functions = false};
  for (const AlertRule& rule : rules) {
    needs.cpus = needs.cpus || rule.cpus;
    needs.tables = needs.tables || rule.measure != kCpuTime;
    needs.functions = needs.functions || rule.has(SubjectKey::function);
    needs.processes =
        needs.processes || rule.has(SubjectKey::finding) || rule.has(SubjectKey::cgroup);
  }
  return needs;
}

bool watches_withheld_time(const AlertRule& rule) {
  return rule.has(SubjectKey::finding) &&
         (rule.watches({SubjectKey::finding, std::string(kCpuThrottled.id)}) ||
          rule.watches({SubjectKey::finding, std::string(kSteal.id)}));
}

bool lacks_owners(const Window& window) {
  return std::ranges::any_of(window.rows, [&window](const Row& row) {
    return in_kernel(row.context) &&
           window.catalog->works[row.work].subsystem == Subsystem::unknown;
  });
}

RuleCosts CostReader::read(const WindowRows& window) {
  RuleCosts costs;
  if (window.rows.empty()) return costs;
  enter(window);
  std::map<std::uint32_t, CostByCpu> by_id;
  for (const Row& row : window.rows) {
    for (const std::uint32_t id : subjects_of(row)) {
      by_id[id][rule_.cpus ? row.cpu : kAnyCpu] += cost_of(row, subjects_[id]);
    }
  }
  for (auto& [id, by_cpu] : by_id) costs.emplace(subjects_[id], std::move(by_cpu));
  return costs;
}

void CostReader::enter(const WindowRows& window) {
  catalog_ = window.catalog.get();
  if (rule_.has(SubjectKey::finding)) findings_.read(window);
  if (watches_withheld_) find_withheld(window);
  if (known_catalog_.lock() == window.catalog) return;
  known_catalog_ = window.catalog;
  subjects_.clear();
  ids_.clear();
  for (auto& entries : known_) entries.clear();
}

void CostReader::find_withheld(const WindowRows& window) {
  troubles_.read(window);
  withheld_.clear();
  for (const auto& [trouble, cost] : troubles_.costs(window.rows)) {
    if (trouble.rule != &kCpuThrottled && trouble.rule != &kSteal) continue;
    Nanos ran{};
    for (const Row& row : window.rows) {
      if (troubles_.involves(trouble, row)) ran += Nanos(row.weight.value);
    }
    if (ran > 0ns) withheld_.push_back({trouble, ratio(Nanos(cost), ran)});
  }
}

Weight CostReader::cost_of(const Row& row, const AlertSubject& subject) const {
  double factor = 0;
  for (const Withheld& each : withheld_) {
    if (subject.key == SubjectKey::finding && subject.name == each.trouble.rule->id &&
        troubles_.involves(each.trouble, row)) {
      factor += each.per_nanosecond_run;
    }
  }
  if (factor == 0) return row.weight;
  return {row.weight.samples, scaled(Nanos(row.weight.value), factor).count()};
}

bool CostReader::counts_for(const Row& row, const AlertSubject& subject) {
  return std::ranges::any_of(subjects_of(row),
                             [&](std::uint32_t id) { return subjects_[id] == subject; });
}

const CostReader::Ids& CostReader::subjects_of(const Row& row) {
  collected_.clear();
  if (!rule_.watches(row)) return collected_;
  // Backwards, so that the subjects of the first key are what is left.
  for (auto key = rule_.patterns.rbegin(); key != rule_.patterns.rend(); ++key) {
    collected_.clear();
    collect(key->first, row);
    if (collected_.empty()) break;
  }
  return collected_;
}

void CostReader::collect(SubjectKey key, const Row& row) {
  const Work& work = catalog_->works[row.work];
  switch (key) {
    case SubjectKey::finding:
      if (const FindingRule* finding = findings_.finding_of(row)) collect(key, number_of(*finding));
      for (const Withheld& each : withheld_) {
        if (troubles_.involves(each.trouble, row)) collect(key, number_of(*each.trouble.rule));
      }
      break;
    case SubjectKey::function:
      for (StackId at = row.stack; at != kNone; at = catalog_->stacks[at].caller) {
        const FunctionId function = catalog_->function_of(at);
        collect(key, function);
        // The code that an interrupt displaced does not pay for it.
        if (is_interrupt(row.context) && opens_interrupt(role_of(*catalog_, function))) break;
      }
      break;
    case SubjectKey::module:
      collect(key, row.charged);
      if (work.builtin != kNone) collect(key, work.builtin);
      break;
    case SubjectKey::subsystem:
      if (work.subsystem == Subsystem::unknown) break;
      collect(key, static_cast<std::size_t>(work.subsystem));
      break;
    case SubjectKey::cgroup:
      // Nor does its cgroup, unless the rule asks for interrupts by their context.
      if (!rule_.contexts.all() || !is_bystander(*catalog_, row)) collect(key, row.thread);
      break;
  }
}

void CostReader::collect(SubjectKey key, std::size_t entry) {
  std::vector<std::optional<Ids>>& entries = known_.at(static_cast<std::size_t>(key));
  if (entry >= entries.size()) entries.resize(entry + 1);
  std::optional<Ids>& ids = entries[entry];
  if (!ids) {
    ids.emplace();
    for (AlertSubject& subject : watched_in(key, entry)) {
      const auto [known, is_new] = ids_.try_emplace(subject, subjects_.size());
      if (is_new) subjects_.push_back(std::move(subject));
      ids->push_back(known->second);
    }
  }
  for (const std::uint32_t id : *ids) {
    if (std::ranges::find(collected_, id) == collected_.end()) collected_.push_back(id);
  }
}

std::vector<AlertSubject> CostReader::watched_in(SubjectKey key, std::size_t entry) const {
  AlertSubject subject(key, "");
  switch (key) {
    case SubjectKey::finding:
      subject.name = finding_rules()[entry].id;
      break;
    case SubjectKey::function:
      // A marker such as [unknown] stands for many functions.
      if (catalog_->images[catalog_->functions[entry].image].kind == ImageKind::unknown) return {};
      subject.name = catalog_->display_name(static_cast<FunctionId>(entry));
      break;
    case SubjectKey::module:
      subject = {catalog_->images[entry].kind, catalog_->images[entry].name};
      break;
    case SubjectKey::subsystem:
      subject.name = name_of(static_cast<Subsystem>(entry));
      break;
    case SubjectKey::cgroup:
      return cgroups_watched(rule_, catalog_->labels[catalog_->threads[entry].cgroup]);
  }
  if (!rule_.watches(subject)) return {};
  return {std::move(subject)};
}

}  // namespace kheat
