#include "daemon/alerts/rules/incidents.h"

#include <bitset>
#include <unordered_map>

#include "daemon/alerts/rules/evidence.h"
#include "daemon/alerts/rules/rule_costs.h"
#include "daemon/model/frame_roles.h"

namespace kheat {
namespace {

constexpr std::size_t kMostCompared = 64;
constexpr std::uint64_t kFewestSharedSamples = 3;
constexpr double kLeastSharedPart = 0.2;

// A bit for each alert.
using AlertSet = std::bitset<kMostCompared>;

// Adds up one measure's rows by the alerts that they have a part in.
class OverlapTally {
 public:
  explicit OverlapTally(std::vector<FiringAlert> alerts) : alerts_(std::move(alerts)) {
    for (const FiringAlert& alert : alerts_) readers_.emplace_back(*alert.rule);
  }

  void add(const WindowRows& window) {
    if (window.rows.empty()) return;
    for (CostReader& reader : readers_) reader.enter(window);
    std::vector<std::optional<AlertSet>> owners(window.catalog->functions.size());
    for (const Row& row : window.rows) {
      AlertSet set;
      for (std::size_t i = 0; i < alerts_.size(); ++i) {
        set[i] = readers_[i].counts_for(row, alerts_[i].subject);
      }
      if (set.none()) continue;
      // A module has a part in what it calls, though another may be charged for that.
      walk_kernel_work(*window.catalog, row.stack, [&](FunctionId function, FrameRole /*role*/) {
        std::optional<AlertSet>& known = owners[function];
        if (!known) known = modules_with(*window.catalog, function);
        set |= *known;
        return true;
      });
      weights_[set] += row.weight;
    }
  }

  void add_pairs(AlertPairs& pairs) const {
    for (std::size_t a = 0; a < alerts_.size(); ++a) {
      for (std::size_t b = a + 1; b < alerts_.size(); ++b) {
        if (share_stacks(a, b)) pairs.emplace_back(alerts_[a].id, alerts_[b].id);
      }
    }
  }

 private:
  AlertSet modules_with(const Catalog& catalog, FunctionId function) const {
    AlertSet set;
    for (std::size_t i = 0; i < alerts_.size(); ++i) {
      set[i] = alerts_[i].subject.is_module() && is_code_of(alerts_[i].subject, catalog, function);
    }
    return set;
  }

  bool share_stacks(std::size_t a, std::size_t b) const {
    Weight of_a;
    Weight of_b;
    Weight of_both;
    for (const auto& [set, weight] : weights_) {
      if (set[a]) of_a += weight;
      if (set[b]) of_b += weight;
      if (set[a] && set[b]) of_both += weight;
    }
    if (alerts_[a].subject.is_module() && alerts_[b].subject.is_module() &&
        of_both.samples >= kFewestSharedSamples) {
      return true;
    }
    return static_cast<double>(of_both.value) >
           kLeastSharedPart * static_cast<double>(std::min(of_a.value, of_b.value));
  }

  std::vector<FiringAlert> alerts_;
  std::vector<CostReader> readers_;
  std::unordered_map<AlertSet, Weight> weights_;
};

}  // namespace

AlertPairs alerts_sharing_stacks(const Archive& archive, std::vector<FiringAlert> alerts,
                                 TimeRange range) {
  if (alerts.size() > kMostCompared) alerts.erase(alerts.begin(), alerts.end() - kMostCompared);
  std::map<Measure, std::vector<FiringAlert>> by_measure;
  for (FiringAlert& alert : alerts) by_measure[alert.rule->measure].push_back(std::move(alert));
  range.from = std::max(range.from, range.to - kMinute);

  AlertPairs pairs;
  for (auto& [measure, its_alerts] : by_measure) {
    if (its_alerts.size() < 2) continue;
    OverlapTally tally(std::move(its_alerts));
    RowSource source(measure, false);
    archive.scan(range, {.cpus = true}, [&](const WindowPtr& window) {
      if (const auto measured = source.rows_of(*window)) tally.add(*measured);
      return true;
    });
    tally.add_pairs(pairs);
  }
  return pairs;
}

}  // namespace kheat
