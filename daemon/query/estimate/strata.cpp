#include "daemon/query/estimate/strata.h"

#include <algorithm>
#include <cmath>

namespace kheat {
namespace {

// Windows that look alike still differ by this much, so that steady time is divided evenly.
constexpr double kLeastDistance = 0.01;

// Between the square roots, so that a small module's burst counts beside a large one's noise.
double distance_between(const std::vector<double>& a, const std::vector<double>& b) {
  double sum = kLeastDistance;
  for (std::size_t i = 0; i < std::max(a.size(), b.size()); ++i) {
    const double apart = std::sqrt(i < a.size() ? a[i] : 0) - std::sqrt(i < b.size() ? b[i] : 0);
    sum += apart * apart;
  }
  return sum;
}

void add_later_sum(Window& sum, const Window& later) {
  sum.end = later.end;
  sum.covered += later.covered;
  sum.scoped = sum.scoped || later.scoped;
  sum.kernel_hidden = sum.kernel_hidden || later.kernel_hidden;
  sum.rates |= later.rates;
  add_tallies(sum.cpus, later.cpus);
  for (const auto& [bound, samples] : later.bounds) sum.bounds[bound] += samples;
  add_facts(sum.facts, later.facts);
}

}  // namespace

void WorkGroups::enter(const Catalog& catalog) {
  names_.enter(catalog);
  by_work_.clear();
  for (const Work& work : catalog.works) {
    const auto [known, added] = work_numbers_.try_emplace(
        {work.subsystem, names_.module_of(work.builtin), catalog.labels[work.entry], work.signs},
        works_.size());
    if (added) works_.push_back(known->first);
    by_work_.push_back(known->second);
  }
}

std::uint32_t WorkGroups::number_of(const Row& row) {
  const Group group{names_.module_of(row.charged), row.context, by_work_[row.work]};
  std::uint32_t& number = group_numbers_(
      group.payer * kContextCount + static_cast<std::uint32_t>(group.context), group.work);
  if (number != 0) return number;
  groups_.push_back(group);
  return number = static_cast<std::uint32_t>(groups_.size() - 1);
}

void Strata::add(const Window& window) {
  if (window.covered <= 0ns) return;
  Entry entry{.stratum = {.sum = {.start = window.start,
                                  .event = window.event,
                                  .frequency = window.frequency,
                                  .without_nmi = window.without_nmi,
                                  .host = window.host,
                                  .left_out = window.left_out},
                          .typical = {window.start, window.end}}};
  add_later_sum(entry.stratum.sum, window);
  if (window.catalog && window.catalog != catalog_) groups_.enter(*(catalog_ = window.catalog));
  std::vector<Weight>& weights = entry.stratum.groups;
  for (const Row& row : window.rows) {
    const std::uint32_t group = groups_.number_of(row);
    if (group >= weights.size()) weights.resize(groups_.groups().size());
    weights[group] += row.weight;
  }
  entry.typical = entry.mean = costs_of(entry.stratum);
  entries_.push_back(std::move(entry));
  weigh_merging(entries_.size() - 1);
  if (entries_.size() <= most_) return;
  const auto cheapest = std::min_element(
      entries_.begin() + 1, entries_.end(),
      [](const Entry& a, const Entry& b) { return a.cost_of_merging < b.cost_of_merging; });
  merge_with_next(static_cast<std::size_t>(cheapest - entries_.begin()) - 1);
}

std::size_t Strata::trait(TraitKind kind, std::uint32_t value) {
  std::uint32_t& number = traits_(static_cast<std::uint32_t>(kind), value);
  if (number == 0) number = ++trait_count_;
  return number - 1;
}

Strata::Costs Strata::costs_of(const Stratum& stratum) {
  Costs costs;
  const auto add = [&](TraitKind kind, auto value, auto nanoseconds) {
    const std::size_t number = trait(kind, static_cast<std::uint32_t>(value));
    if (number >= costs.size()) costs.resize(trait_count_);
    costs[number] +=
        static_cast<double>(nanoseconds) / static_cast<double>(stratum.sum.covered.count());
  };
  for (std::size_t number = 0; number < stratum.groups.size(); ++number) {
    const std::int64_t time = stratum.groups[number].value;
    if (time == 0) continue;
    const WorkGroups::Group& group = groups_.groups()[number];
    const WorkGroups::NamedWork& work = groups_.work(group);
    add(TraitKind::module, work.builtin != kNone ? work.builtin : group.payer, time);
    add(TraitKind::subsystem, work.subsystem, time);
    add(TraitKind::signs, work.signs, time);
  }
  for (const auto& [fact, amount] : stratum.sum.facts) {
    if (fact.kind == FactKind::throttled || fact.kind == FactKind::memory_pressure) {
      add(TraitKind::withheld, fact.kind, amount);
    }
  }
  for (const CpuTally& cpu : stratum.sum.cpus) {
    add(TraitKind::withheld, FactKind::cpu_pressure, cpu.steal.count());
  }
  return costs;
}

void Strata::weigh_merging(std::size_t number) {
  if (number == 0 || number >= entries_.size()) return;
  const double a = to_seconds(entries_[number - 1].stratum.sum.covered);
  const double b = to_seconds(entries_[number].stratum.sum.covered);
  entries_[number].cost_of_merging =
      a * b / (a + b) * distance_between(entries_[number - 1].mean, entries_[number].mean);
}

void Strata::merge_with_next(std::size_t number) {
  Entry& entry = entries_[number];
  Entry& next = entries_[number + 1];
  Stratum& stratum = entry.stratum;
  add_later_sum(stratum.sum, next.stratum.sum);
  stratum.groups.resize(std::max(stratum.groups.size(), next.stratum.groups.size()));
  for (std::size_t group = 0; group < next.stratum.groups.size(); ++group) {
    stratum.groups[group] += next.stratum.groups[group];
  }
  stratum.windows += next.stratum.windows;
  entry.mean = costs_of(stratum);

  // A longer window has more samples, so it is the better witness.
  const auto unfitness = [&](const Entry& candidate) {
    const TimeRange window = candidate.stratum.typical;
    return distance_between(candidate.typical, entry.mean) / to_seconds(window.to - window.from);
  };
  if (unfitness(next) < unfitness(entry)) {
    stratum.typical = next.stratum.typical;
    entry.typical = std::move(next.typical);
  }
  entries_.erase(entries_.begin() + static_cast<std::ptrdiff_t>(number) + 1);
  weigh_merging(number);
  weigh_merging(number + 1);
}

}  // namespace kheat
