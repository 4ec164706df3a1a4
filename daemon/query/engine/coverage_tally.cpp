#include "daemon/query/engine/coverage_tally.h"

#include <algorithm>

#include "common/text.h"
#include "daemon/query/engine/bounds_met.h"

namespace kheat {
namespace {

constexpr int kMostGapsListed = 100;
// Shorter ones are the rounding between a range's ends and its windows'.
constexpr Nanos kShortestGap = 200 * kMillisecond;

}  // namespace

void add_gap(TimeRange gap, Nanos allowance, v1::Coverage& coverage) {
  if (gap.to - gap.from < kShortestGap + allowance) return;
  if (coverage.gaps_size() == kMostGapsListed) {
    coverage.set_omitted_gaps(coverage.omitted_gaps() + 1);
    return;
  }
  v1::Unsampled& listed = *coverage.add_gaps();
  listed.set_from_unix_ns(ns_of(gap.from));
  listed.set_to_unix_ns(ns_of(gap.to));
}

void CoverageTally::add(const Window& window, const WindowRows& measured) {
  if (!range_) range_ = {window.start, window.start};
  // A long window counts where its middle is, so a range may start up to half of one before it.
  const bool first = covered_ == 0ns;
  add_gap({newest_end_.value_or(range_->from), window.start},
          first ? (window.end - window.start) / 2 : 0ns, coverage_);
  if (first) range_->from = std::min(range_->from, window.start);
  newest_end_ = window.end;
  covered_ += measured.covered;
  longest_ = std::max(longest_, window.end - window.start);
  if (window.scoped) coverage_.set_scoped(true);
  if (!window.scoped) saw_whole_machine_ = true;
  if (window.kernel_hidden) coverage_.set_kernel_hidden(true);
  for (const Row& row : measured.rows) busy_ += row.weight.value;
  if (measured.table != nullptr) {
    for (const Row& row : measured.rows) all_.received += row.weight.samples;
    all_.received += measured.table->lost;
    all_.lost[static_cast<std::size_t>(Loss::row_table_full)] += measured.table->lost;
    if (measured.table->measure.is_event) add_cpus(window);
    for (const auto& [bound, samples] : measured.table->bounds) hurt_[bound] += samples;
    return;
  }
  add_cpus(window);
  for (const CpuTally& cpu : window.cpus) {
    all_ += cpu;
    if (cpu.unseen + cpu.all_lost() != 0) missing_ += cpu.time_missing(window.frequency);
  }
  rates_ |= window.rates;
  if (window.without_nmi) coverage_.set_without_nmi(true);
  if (!first && coverage_.event() != name_of(window.event)) coverage_.set_mixed_events(true);
  for (const auto& [bound, samples] : window.bounds) hurt_[bound] += samples;
  coverage_.set_event(std::string(name_of(window.event)));
  coverage_.set_frequency(window.rates.varies() ? window.rates.highest : window.frequency);
}

void CoverageTally::add_cpus(const Window& window) {
  for (const CpuTally& cpu : window.cpus) {
    if (cpu.cpu != kAnyCpu) use_of(cpu.cpu).sampled += cpu.covered;
  }
  for (const unsigned cpu : window.left_out) use_of(cpu).left_out = true;
}

CoverageTally::CpuUse& CoverageTally::use_of(unsigned cpu) {
  if (cpu >= cpus_.size()) cpus_.resize(cpu + 1);
  return cpus_[cpu];
}

void CoverageTally::describe_cpus(v1::Coverage& coverage) const {
  std::vector<unsigned> left_out;
  std::vector<unsigned> partly;
  for (unsigned cpu = 0; cpu < cpus_.size(); ++cpu) {
    const CpuUse& use = cpus_[cpu];
    if (use.sampled > 0ns) coverage.set_cpus(coverage.cpus() + 1);
    // A CPU that a question names is sampled from a moment after the question's start.
    if (!use.left_out || use.sampled >= covered_ - covered_ / 20) continue;
    if (!selected_.empty() && std::ranges::count(selected_, cpu) == 0) continue;
    (use.sampled > 0ns ? partly : left_out).push_back(cpu);
  }
  if (!left_out.empty()) coverage.set_left_out_cpus(format_cpu_list(left_out));
  if (!partly.empty()) coverage.set_partly_sampled_cpus(format_cpu_list(partly));
}

v1::Coverage CoverageTally::coverage(const Resolution& resolution, const Measure& measure) const {
  v1::Coverage coverage = coverage_;
  if (measure != kCpuTime) {
    coverage.set_event(measure.name);
    coverage.set_measure(measure.name);
    coverage.set_unit(std::string(name_of(measure.unit)));
    coverage.set_noun(std::string(measure.noun));
    if (!measure.whole.empty()) coverage.set_whole(std::string(measure.whole));
    add_table_losses(coverage, measure, all_.all_lost(), all_.received - all_.all_lost());
  }
  if (measure.is_event) {
    coverage.set_count(static_cast<std::uint64_t>(busy_));
    coverage.set_sampled(coverage.count() != all_.received - all_.idle - all_.all_lost());
    if (coverage.sampled()) coverage.set_noun(std::string(kCpuTime.noun));
  }
  const TimeRange range = range_.value_or(TimeRange{});
  const WallTime newest_end = newest_end_.value_or(range.from);
  add_gap({newest_end, range.to}, longest_ / 2, coverage);
  if (coverage.scoped() && saw_whole_machine_) coverage.set_partly_scoped(true);
  coverage.set_from_unix_ns(ns_of(range.from));
  coverage.set_to_unix_ns(ns_of(std::max(range.to, newest_end)));
  coverage.set_covered_seconds(to_seconds(covered_));
  coverage.set_samples(all_.received);
  coverage.set_idle(all_.idle);
  coverage.set_lost(all_.all_lost());
  coverage.set_unseen(all_.unseen);
  if (rates_.varies()) {
    coverage.set_lowest_frequency(rates_.lowest);
    coverage.set_highest_frequency(rates_.highest);
    coverage.set_missing_cores(cores_of(missing_.count(), coverage));
  }
  describe_cpus(coverage);
  coverage.set_busy_cores(cores_of(busy_, coverage));
  coverage.set_steal_cores(cores_of(all_.steal.count(), coverage));
  coverage.set_resolution_seconds(to_seconds(longest_));
  if (!resolution.threads) coverage.add_dropped("thread");
  if (!resolution.cpus) coverage.add_dropped("cpu");
  if (!resolution.pids) coverage.add_dropped("pid");
  for (std::size_t reason = 0; reason < kLossCount; ++reason) {
    if (all_.lost[reason] == 0) continue;
    const std::string name(name_of(static_cast<Loss>(reason)));
    (*coverage.mutable_lost_by_reason())[name] = all_.lost[reason];
  }
  for (const auto& [bound, samples] : hurt_) {
    if (samples != 0) add_bound(coverage, bound, samples);
  }
  return coverage;
}

double cores_of(std::int64_t value, const v1::Coverage& coverage) {
  if (coverage.covered_seconds() <= 0) return 0;
  const bool is_time = !coverage.has_unit() || coverage.unit() == name_of(Unit::nanoseconds);
  return (is_time ? to_seconds(Nanos(value)) : static_cast<double>(value)) /
         coverage.covered_seconds();
}

}  // namespace kheat
