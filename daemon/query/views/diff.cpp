#include "daemon/query/views/diff.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>
#include <map>
#include <set>
#include <tuple>

#include "common/error.h"
#include "daemon/query/engine/coverage_tally.h"
#include "daemon/query/engine/grouping.h"
#include "daemon/query/engine/limit.h"
#include "daemon/query/engine/names.h"
#include "daemon/query/engine/origin.h"
#include "daemon/query/engine/scan.h"
#include "kheat/v1/profile.pb.h"

namespace kheat {
namespace {

// Hundreds of rows are tested at once, so the usual two standard deviations would flag several in
// every diff.
constexpr double kNoiseDeviations = 3;

// What each group cost on one side. Both sides share a grouping, and so its numbers.
class SideCosts final : public RowSink {
 public:
  SideCosts(Grouping& grouping, v1::Filter filter, const QueryInput& input, std::string_view option)
      : grouping_(grouping) {
    grouping.narrow(filter, input);
    coverage_ = scan_rows(input, filter, grouping.needs(input), *this);
    if (coverage_.covered_seconds() <= 0) throw nothing_to_compare(input.range, option);
    if (!coverage_.has_host() && coverage_.hosts().empty()) name_this_machine(coverage_, kernels_);
  }

  bool shows_subsystems() const override { return grouping_.shows_subsystems(); }

  HostSum sums_hosts(const Measure& /*measure*/) const override { return HostSum::rates; }
  void enter_host(const ScannedHost& host) override {
    grouping_.enter_host(host.name);
    matched_.emplace_back();
  }

  void enter(const Catalog& catalog) override {
    grouping_.enter(catalog);
    for (const Image& image : catalog.images) builds_[image.name].insert(image.build_id);
  }

  void add(const WindowRows& window, std::span<const Row> rows) override {
    const std::string_view kernel =
        window.host != nullptr ? window.host->kernel : std::string_view();
    if (std::ranges::count(kernels_, kernel) == 0) kernels_.emplace_back(kernel);
    for (const Row& row : rows) {
      const Grouping::Group group = grouping_.payer_of(row);
      const Grouping::Group part = grouping_.part_paying(row);
      if (std::max(group, part) >= costs_.size()) costs_.resize(std::max(group, part) + 1);
      costs_[group] += row.weight;
      if (part != kNone) costs_[part] += row.weight;
      matched_.back() += row.weight;
      if (row.weight.samples == 0) continue;
      const auto time = static_cast<double>(row.weight.value);
      squares_ += time * time / static_cast<double>(row.weight.samples);
      time_ += time;
    }
  }

  const v1::Coverage& coverage() const { return coverage_; }
  const std::vector<Weight>& costs() const { return costs_; }

  // What one sample adds to a row. Of several hosts, the one whose samples weigh most decides.
  double grain() const {
    double heaviest = 0;
    for (const Weight& host : matched_) {
      if (host.samples == 0) continue;
      heaviest =
          std::max(heaviest, cores_of(host.value, coverage_) / static_cast<double>(host.samples));
    }
    // Where the rate varies, the heavy samples make most of the noise.
    if (coverage_.has_lowest_frequency() && time_ > 0) {
      heaviest = std::max(heaviest, cores_of(std::llround(squares_ / time_), coverage_));
    }
    if (heaviest > 0) return heaviest;
    return 1 / (std::max(coverage_.frequency(), 1U) * coverage_.covered_seconds());
  }

  // Whether the module is known to be the same code on the other side.
  bool shares_builds(const SideCosts& other, std::string_view module) const {
    const auto here = builds_.find(module);
    const auto there = other.builds_.find(module);
    return here != builds_.end() && there != other.builds_.end() && here->second == there->second &&
           !here->second.contains("");
  }

 private:
  Error nothing_to_compare(TimeRange range, std::string_view option) const {
    return Error(fmt::format("there is nothing to compare in {}", option),
                 fmt::format("nothing was sampled from {} to {}", format_rfc3339(range.from),
                             format_rfc3339(range.to)),
                 coverage_.bounds().empty() ? "kheat events lists starts, stops and gaps"
                                            : coverage_.bounds(0).notice());
  }

  Grouping& grouping_;
  v1::Coverage coverage_;
  std::vector<Weight> costs_;
  std::vector<Weight> matched_{Weight{}};  // the last is that of the current host
  double time_ = 0;                        // the sum of the samples' weights
  double squares_ = 0;                     // the sum of their squares
  std::vector<std::string> kernels_;
  std::map<std::string, std::set<std::string>, std::less<>> builds_;  // by module
};

// A row, before the limit says whether it is shown.
struct CostChange {
  struct Side {
    std::uint64_t samples = 0;
    double cores = 0;
  };

  Grouping::Label label;
  Side before;
  Side after;
  double noise = 0;
  std::uint32_t symbols = 0;
  std::string builtin;

  double cores() const { return after.cores - before.cores; }
  bool within_noise() const { return std::abs(cores()) <= noise; }
};

// Samples are taken to be Poisson counts. Had nothing changed, both sides would estimate one cost,
// each with a variance of that cost times its own grain.
double sampling_noise(const CostChange& change, double before_grain, double after_grain) {
  const double pooled = (change.before.cores * after_grain + change.after.cores * before_grain) /
                        (before_grain + after_grain);
  return kNoiseDeviations * std::sqrt(pooled * (before_grain + after_grain));
}

// Heaviest first, so that sums of many do not depend on the order in which they were met.
std::vector<Grouping::Group> sampled_groups(const std::vector<Weight>& costs) {
  std::vector<Grouping::Group> groups;
  for (Grouping::Group group = 0; group < costs.size(); ++group) {
    if (!costs[group].empty()) groups.push_back(group);
  }
  std::ranges::sort(groups, std::greater(), [&](Grouping::Group at) { return costs[at].value; });
  return groups;
}

// In order of name. Two builds split and clone a function differently, so where the builds differ,
// a function's copies are one row. The row has their name if they share one, or else the name
// without clone suffixes.
std::vector<CostChange> join_sides(const Grouping& grouping, bool of_functions,
                                   const SideCosts& before, const SideCosts& after) {
  std::map<Grouping::Label, CostChange> joined;
  for (const SideCosts* side : {&before, &after}) {
    for (const Grouping::Group group : sampled_groups(side->costs())) {
      const Grouping::Label label = grouping.label(group);
      Grouping::Label key = label;
      if (of_functions && label.place.first_line == 0 &&
          !before.shares_builds(after, label.module)) {
        key.name = without_clone_suffixes(label.name);
      }
      CostChange& change = joined.try_emplace(key, CostChange{label}).first->second;
      if (change.label != label) change.label = key;
      v1::TopRow details;
      if (of_functions) grouping.add_details(group, details);
      change.symbols = std::max(change.symbols, details.symbols());
      if (details.has_builtin()) change.builtin = details.builtin();
      CostChange::Side& sum = side == &before ? change.before : change.after;
      sum.samples += side->costs()[group].samples;
      sum.cores += cores_of(side->costs()[group].value, side->coverage());
    }
  }
  std::vector<CostChange> changes;
  changes.reserve(joined.size());
  for (auto& [key, change] : joined) {
    // What is counted has no noise.
    if (before.coverage().frequency() > 0 || before.coverage().sampled() ||
        after.coverage().sampled()) {
      change.noise = sampling_noise(change, before.grain(), after.grain());
    }
    changes.push_back(change);
  }
  return changes;
}

void describe_change(const CostChange& change, v1::DiffRow& row) {
  row.set_name(change.label.title());
  row.set_module(std::string(change.label.module));
  row.set_kind(std::string(change.label.kind));
  change.label.place.copy_to(row);
  row.set_before_samples(change.before.samples);
  row.set_after_samples(change.after.samples);
  row.set_before_cores(change.before.cores);
  row.set_after_cores(change.after.cores);
  row.set_change_cores(change.cores());
  row.set_noise_cores(change.noise);
  row.set_within_noise(change.within_noise());
  if (change.symbols > 1) row.set_symbols(change.symbols);
  if (!change.builtin.empty()) row.set_builtin(change.builtin);
}

// Leaves those that changed most, from the greatest growth to the greatest fall. Returns how many
// it cut.
std::uint32_t keep_greatest(std::vector<CostChange>& changes, std::uint32_t limit) {
  if (limit != 0 && changes.size() > limit) {
    std::ranges::stable_sort(changes, std::greater(), [](const CostChange& change) {
      return std::tuple(!change.within_noise(), std::abs(change.cores()), change.after.cores);
    });
  }
  const std::uint32_t cut = keep_first(changes, limit);
  std::ranges::stable_sort(changes, std::greater(), [](const CostChange& change) {
    return std::array{change.cores(), change.after.cores};
  });
  return cut;
}

}  // namespace

v1::DiffAnswer diff_view(const v1::DiffRequest& request, const QueryInput& before,
                         const QueryInput& after) {
  v1::DiffAnswer answer;
  answer.set_by(request.by().empty() ? "function" : request.by());
  const std::unique_ptr<Grouping> grouping = make_grouping(answer.by());
  const SideCosts earlier(*grouping, request.filter(), before, "--before");
  const SideCosts later(*grouping, request.filter(), after, "--after");
  *answer.mutable_before() = earlier.coverage();
  *answer.mutable_after() = *answer.mutable_coverage() = later.coverage();

  std::vector<CostChange> changes =
      join_sides(*grouping, answer.by() == "function" || answer.by() == "line", earlier, later);
  const auto is_part = [](const CostChange& change) {
    return change.label.kind == name_of(ImageKind::builtin);
  };
  std::vector<CostChange> parts;
  std::ranges::copy_if(changes, std::back_inserter(parts), is_part);
  std::erase_if(changes, is_part);
  answer.set_omitted(keep_greatest(changes, request.limit()));
  keep_greatest(parts, request.limit());
  for (const CostChange& change : changes) {
    v1::DiffRow& row = *answer.add_rows();
    describe_change(change, row);
    if (row.kind() != name_of(ImageKind::vmlinux)) continue;
    for (const CostChange& part : parts) describe_change(part, *row.add_parts());
  }
  return answer;
}

}  // namespace kheat
