#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <tuple>

#include "common/error.h"
#include "common/text.h"
#include "daemon/query/engine/coverage_tally.h"
#include "daemon/query/engine/grouping.h"
#include "daemon/query/engine/host_groupings.h"
#include "daemon/query/engine/measures.h"
#include "daemon/query/engine/other_events.h"
#include "daemon/query/engine/scan.h"
#include "daemon/query/engine/trend.h"
#include "daemon/query/views/views.h"

namespace kheat {
namespace {

struct GroupCost {
  Weight self;
  Weight charged;
  std::int64_t in_kernel = 0;
  WeightSum total;
};

// Feeds only the trend, for the part of it that lies before the range.
class EarlierTrend : public RowSink {
 public:
  EarlierTrend(Grouping& grouping, Trend& trend) : grouping_(grouping), trend_(trend) {}

  void enter(const Catalog& catalog) override { grouping_.enter(catalog); }
  void add(const WindowRows& window, std::span<const Row> rows) override {
    trend_.enter(window);
    for (const Row& row : rows) {
      trend_.add(grouping_.payer_of(row), row.weight.value);
      const Grouping::Group part = grouping_.part_paying(row);
      if (part != kNone) trend_.add(part, row.weight.value);
    }
  }

 private:
  Grouping& grouping_;
  Trend& trend_;
};

class GroupTally : public RowSink {
 public:
  GroupTally(Grouping& grouping, Trend& trend)
      : grouping_(grouping),
        trend_(trend),
        charges_(grouping.charges()),
        on_stacks_(grouping.on_stacks()) {}

  bool shows_subsystems() const override { return grouping_.shows_subsystems(); }

  HostSum sums_hosts(const Measure& measure) const override {
    return rates_unless_counted(measure);
  }
  void enter_host(const ScannedHost& host) override {
    grouping_.enter_host(host.name);
    trend_.enter_host(host);
  }

  void enter(const Catalog& catalog) override {
    grouping_.enter(catalog);
    if (on_stacks_) stacks_.enter(catalog);
  }

  void add(const WindowRows& window, std::span<const Row> rows) override {
    trend_.enter(window);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      // A large host's stacks do not fit into the CPU's cache.
      constexpr std::size_t kAhead = 12;
      if (on_stacks_ && i + kAhead < rows.size()) {
        __builtin_prefetch(&window.catalog->stacks[rows[i + kAhead].stack]);
        stacks_.prefetch(rows[i + kAhead]);
      }
      const Row& row = rows[i];
      const Grouping::Group group = grouping_.group_of(row);
      add_self(group, row);
      charge(charges_ ? grouping_.payer_of(row) : group, row);
      if (charges_) add_parts(row);
      matched_ += row.weight;
      if (on_stacks_ && !(charges_ && group == kNone)) stacks_.add(row);
    }
  }

  void leave(const Catalog& catalog) override { grouping_.add_totals(catalog, stacks_, totals_); }

  const Weight& matched() const { return matched_; }

  std::vector<GroupCost> finish() {
    costs_.resize(std::max(costs_.size(), totals_.size()));
    for (std::size_t group = 0; group < costs_.size(); ++group) {
      GroupCost& cost = costs_[group];
      const bool walked = group != kNone && group < totals_.size();
      cost.total = walked ? totals_[group] : WeightSum{cost.self.samples, cost.self.value};
    }
    return std::move(costs_);
  }

 private:
  GroupCost& cost_of(Grouping::Group group) {
    if (group >= costs_.size()) costs_.resize(group + 1);
    return costs_[group];
  }
  void add_self(Grouping::Group group, const Row& row) {
    GroupCost& cost = cost_of(group);
    cost.self += row.weight;
    if (in_kernel(row.context)) cost.in_kernel += row.weight.value;
  }
  void charge(Grouping::Group group, const Row& row) {
    cost_of(group).charged += row.weight;
    trend_.add(group, row.weight.value);
  }
  void add_parts(const Row& row) {
    if (const Grouping::Group part = grouping_.part_running(row)) add_self(part, row);
    if (const Grouping::Group part = grouping_.part_paying(row)) charge(part, row);
  }

  Grouping& grouping_;
  Trend& trend_;
  bool charges_;
  bool on_stacks_;
  StackTotals stacks_;
  std::vector<WeightSum> totals_;
  std::vector<GroupCost> costs_;
  Weight matched_;
};

std::vector<Grouping::Group> groups_to_show(const std::vector<GroupCost>& costs,
                                            const Grouping& grouping, const std::string& search) {
  const std::string wanted = lower_case(search);
  const auto found = [&](Grouping::Group group) {
    const Grouping::Label label = grouping.label(group);
    v1::TopRow details;
    grouping.add_details(group, details);
    const auto holds = [&](std::string_view text) {
      return lower_case(text).find(wanted) != std::string::npos;
    };
    return holds(label.title()) || holds(label.module) || holds(details.builtin()) ||
           holds(label.place.file) || holds(details.host());
  };
  std::vector<Grouping::Group> groups;
  for (Grouping::Group group = 0; group < costs.size(); ++group) {
    const bool sampled = !costs[group].total.empty() || !costs[group].charged.empty();
    if (sampled && (wanted.empty() || found(group))) groups.push_back(group);
  }
  return groups;
}

void keep_heaviest(std::vector<Grouping::Group>& groups, const std::vector<GroupCost>& costs,
                   const v1::TopRequest& request) {
  const bool by_total = request.sort() == "total";
  const bool by_self = request.sort() == "self";
  const auto rank = [&](Grouping::Group group) {
    const GroupCost& cost = costs[group];
    const std::int64_t usual = by_self ? cost.self.value : cost.charged.value;
    return std::tuple(by_total ? cost.total.value : usual, usual, cost.total.value, ~group);
  };
  const std::size_t kept =
      request.limit() == 0 ? groups.size() : std::min<std::size_t>(request.limit(), groups.size());
  std::partial_sort(groups.begin(), groups.begin() + static_cast<std::ptrdiff_t>(kept),
                    groups.end(),
                    [&](Grouping::Group a, Grouping::Group b) { return rank(a) > rank(b); });
  groups.resize(kept);
}

void fill_costs(const GroupCost& cost, bool charges, const v1::Coverage& coverage,
                v1::TopRow& row) {
  row.set_self(cost.self.samples);
  row.set_total(cost.total.samples);
  row.set_self_cores(cores_of(cost.self.value, coverage));
  row.set_total_cores(cores_of(cost.total.value, coverage));
  row.set_kernel_cores(cores_of(cost.in_kernel, coverage));
  set_counts(cost.self.value, cost.total.value, coverage, row);
  if (charges) {
    if (coverage.has_count()) row.set_charged_count(cost.charged.value);
    row.set_charged(cost.charged.samples);
    row.set_charged_cores(cores_of(cost.charged.value, coverage));
  }
  if (const auto rate = cycles_per_second(cost.self, coverage)) {
    row.set_self_cycles_per_second(*rate);
  }
}

// An event's counts are not scaled, so the rates of one host's row are over that host's own time.
// Null for any other row.
const v1::Coverage* own_coverage(const v1::TopRow& row, const v1::Coverage& all) {
  if (!all.has_count() || !row.has_host()) return nullptr;
  const auto own = std::ranges::find(all.hosts(), row.host(), &v1::Coverage::host);
  return own != all.hosts().end() ? &*own : nullptr;
}

}  // namespace

v1::TopAnswer top_view(const v1::TopRequest& request, const QueryInput& input) {
  if (!request.sort().empty() && request.sort() != "self" && request.sort() != "total") {
    throw UsageError(fmt::format("cannot sort by {}", in_quotes(request.sort())), "",
                     "use self or total");
  }
  v1::TopAnswer answer;
  answer.set_by(request.by().empty() ? "function" : request.by());
  const std::unique_ptr<Grouping> grouping = apart_by_host(make_grouping(answer.by()), input);
  Needs needs = grouping->needs(input);
  Trend trend(input, request.trend_steps());
  needs.step = trend.step();
  needs.several_events = true;

  v1::Filter filter = request.filter();
  grouping->narrow(filter, input);
  const std::vector<v1::Filter> filters = filters_by_event(filter);
  GroupTally tally(*grouping, trend);
  *answer.mutable_coverage() = scan_rows(input, filters.front(), needs, tally);
  EarlierTrend earlier(*grouping, trend);
  trend.scan_before(input, filters.front(), needs, earlier);
  const OtherEvents others(filters, *answer.mutable_coverage(),
                           [&](const v1::Filter& one, std::vector<Weight>& weights) {
                             Trend none(input, 0);
                             GroupTally other(*grouping, none);
                             v1::Coverage coverage = scan_rows(input, one, needs, other);
                             for (const GroupCost& cost : other.finish()) {
                               weights.push_back(cost.charged);
                             }
                             return coverage;
                           });

  const std::vector<GroupCost> costs = tally.finish();
  std::vector<Grouping::Group> groups = groups_to_show(costs, *grouping, request.search());
  const auto is_part = [&](Grouping::Group group) { return grouping->is_part(group); };
  std::vector<Grouping::Group> parts;
  std::ranges::copy_if(groups, std::back_inserter(parts), is_part);
  std::erase_if(groups, is_part);
  const std::size_t all = groups.size();
  keep_heaviest(groups, costs, request);
  keep_heaviest(parts, costs, request);

  answer.set_matched(tally.matched().samples);
  answer.set_matched_cores(cores_of(tally.matched().value, answer.coverage()));
  answer.set_omitted(static_cast<std::uint32_t>(all - groups.size()));
  if (trend.wanted()) answer.set_trend_seconds(to_seconds(trend.span().to - trend.span().from));
  const auto describe = [&](Grouping::Group group, v1::TopRow& row) {
    const Grouping::Label label = grouping->label(group);
    row.set_name(label.title());
    row.set_module(std::string(label.module));
    row.set_kind(std::string(label.kind));
    label.place.copy_to(row);
    grouping->add_details(group, row);
    const v1::Coverage* own = own_coverage(row, answer.coverage());
    fill_costs(costs[group], grouping->charges(), own != nullptr ? *own : answer.coverage(), row);
    others.describe(group, costs[group].charged, row);
    for (const float cores : trend.cores(group, row.host())) row.add_trend(cores);
  };
  for (const Grouping::Group group : groups) {
    v1::TopRow& row = *answer.add_rows();
    describe(group, row);
    if (row.kind() != name_of(ImageKind::vmlinux)) continue;
    for (const Grouping::Group part : parts) describe(part, *row.add_parts());
  }
  return answer;
}

}  // namespace kheat
