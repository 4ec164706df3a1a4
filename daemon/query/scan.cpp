#include "daemon/query/scan.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <vector>

#include "common/error.h"
#include "daemon/query/bounds_met.h"
#include "daemon/query/filter.h"
#include "daemon/query/origin.h"

namespace kheat {
namespace {

constexpr int kMostGapsListed = 100;
// Shorter ones are the rounding between a range's ends and its windows'.
constexpr Nanos kShortestGap = 200 * kMillisecond;

// Adds up what windows say about themselves.
class CoverageTally {
 public:
  explicit CoverageTally(TimeRange range) : range_(range), newest_end_(range.from) {}

  void add(const Window& window) {
    if (covered_ == 0ns) range_.from = std::min(range_.from, window.start);
    // A long window counts where its middle is, so a range may start up to half of one before it.
    add_gap(window.start, covered_ == 0ns ? (window.end - window.start) / 2 : 0ns);
    newest_end_ = window.end;
    covered_ += window.covered;
    longest_ = std::max(longest_, window.end - window.start);
    for (const Row& row : window.rows) busy_ += row.weight.value;
    for (const CpuTally& cpu : window.cpus) {
      all_ += cpu;
      if (cpu.cpu == kAnyCpu || cpu.covered == 0ns) continue;
      if (cpu.cpu >= sampled_cpus_.size()) sampled_cpus_.resize(cpu.cpu + 1U);
      sampled_cpus_[cpu.cpu] = true;
    }
    for (const auto& [bound, samples] : window.bounds) hurt_[bound] += samples;
    coverage_.set_event(std::string(name_of(window.event)));
    coverage_.set_frequency(window.frequency);
    if (window.scoped) coverage_.set_scoped(true);
    if (!window.scoped) saw_whole_machine_ = true;
    if (window.kernel_hidden) coverage_.set_kernel_hidden(true);
  }

  v1::Coverage finish(const Resolution& resolution) {
    add_gap(range_.to, longest_ / 2);
    if (coverage_.scoped() && saw_whole_machine_) coverage_.set_partly_scoped(true);
    coverage_.set_from_unix_ns(ns_of(range_.from));
    coverage_.set_to_unix_ns(ns_of(std::max(range_.to, newest_end_)));
    coverage_.set_covered_seconds(to_seconds(covered_));
    coverage_.set_samples(all_.received);
    coverage_.set_idle(all_.idle);
    coverage_.set_lost(all_.all_lost());
    coverage_.set_unseen(all_.unseen);
    coverage_.set_cpus(
        static_cast<std::uint32_t>(std::count(sampled_cpus_.begin(), sampled_cpus_.end(), true)));
    coverage_.set_busy_cores(cores_of(busy_, coverage_));
    coverage_.set_steal_cores(cores_of(all_.steal.count(), coverage_));
    coverage_.set_resolution_seconds(to_seconds(longest_));
    if (!resolution.threads) coverage_.add_dropped("thread");
    if (!resolution.cpus) coverage_.add_dropped("cpu");
    if (!resolution.pids) coverage_.add_dropped("pid");
    for (std::size_t reason = 0; reason < kLossCount; ++reason) {
      if (all_.lost[reason] == 0) continue;
      const std::string name(name_of(static_cast<Loss>(reason)));
      (*coverage_.mutable_lost_by_reason())[name] = all_.lost[reason];
    }
    for (const auto& [bound, samples] : hurt_) {
      if (samples != 0) add_bound(coverage_, bound, samples);
    }
    return std::move(coverage_);
  }

 private:
  void add_gap(WallTime until, Nanos allowance) {
    if (until - newest_end_ < kShortestGap + allowance) return;
    if (coverage_.gaps_size() == kMostGapsListed) {
      coverage_.set_omitted_gaps(coverage_.omitted_gaps() + 1);
      return;
    }
    v1::Unsampled& gap = *coverage_.add_gaps();
    gap.set_from_unix_ns(ns_of(newest_end_));
    gap.set_to_unix_ns(ns_of(until));
  }

  TimeRange range_;
  v1::Coverage coverage_;
  CpuTally all_;
  std::map<Bound, std::uint64_t> hurt_;
  std::vector<bool> sampled_cpus_;
  Nanos covered_{};
  std::int64_t busy_ = 0;
  Nanos longest_{};
  WallTime newest_end_;
  bool saw_whole_machine_ = false;
};

}  // namespace

v1::Coverage scan_windows(const Source& source, const Needs& needs,
                          const std::function<void(const WindowPtr&)>& visit) {
  CoverageTally tally(source.range);
  bool cancelled = false;
  source.archive.scan(source.range, needs, [&](const WindowPtr& window) {
    cancelled = source.cancelled && source.cancelled();
    if (cancelled) return false;
    tally.add(*window);
    visit(window);
    return true;
  });
  if (cancelled) throw Error("the request was cancelled");
  v1::Coverage coverage = tally.finish(source.archive.resolution(source.range));
  if (const auto bound = source.archive.cut_short_by(source.range)) add_bound(coverage, *bound);
  name_recordings(source, coverage);
  return coverage;
}

v1::Coverage scan_rows(const Source& source, const v1::Filter& filter, Needs needs, RowSink& sink) {
  RowFilter selection(filter, RowFilter::Tests::samples);
  selection.require(source, needs);

  std::shared_ptr<const Catalog> catalog;
  std::vector<Row> matching;
  v1::Coverage coverage = scan_windows(source, needs, [&](const WindowPtr& window) {
    if (window->catalog && window->catalog != catalog) {
      if (catalog) sink.leave(*catalog);
      catalog = window->catalog;
      selection.enter(*catalog);
      sink.enter(*catalog);
    }
    if (selection.matches_all()) {
      sink.add(*window, window->rows);
      return;
    }
    matching.clear();
    std::copy_if(window->rows.begin(), window->rows.end(), std::back_inserter(matching),
                 [&](const Row& row) { return selection.matches(row); });
    sink.add(*window, matching);
  });
  if (catalog) sink.leave(*catalog);
  return coverage;
}

void require_dimension(const Source& source, Dimension dimension, std::string_view option) {
  const Resolution resolution = source.archive.resolution(source.range);
  const auto refuse_unless = [&](bool kept, std::string_view what) {
    if (kept) return;
    throw Error(fmt::format("cannot use {} on this range", option),
                fmt::format("history that old is rolled up into windows of {}, without the {}",
                            format_duration(resolution.window), what),
                fmt::format("ask about a more recent range, or do without {}", option));
  };
  if (dimension == Dimension::thread) refuse_unless(resolution.threads, "thread");
  if (dimension == Dimension::cpu) refuse_unless(resolution.cpus, "cpu");
  if (dimension == Dimension::pid) refuse_unless(resolution.pids, "pid");
}

Source narrowed(const Source& source, TimeRange range) {
  return {source.archive, range, source.loaded_images, source.cancelled};
}

std::optional<double> cycles_per_second(const Weight& weight, const v1::Coverage& coverage) {
  if (coverage.event() != name_of(SamplingEvent::cycles) || coverage.covered_seconds() <= 0) {
    return std::nullopt;
  }
  return static_cast<double>(weight.cycles) / coverage.covered_seconds();
}

double cores_of(std::int64_t time, const v1::Coverage& coverage) {
  return coverage.covered_seconds() > 0 ? to_seconds(Nanos(time)) / coverage.covered_seconds() : 0;
}

}  // namespace kheat
