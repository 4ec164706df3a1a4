#include "daemon/query/engine/host_scan.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "daemon/model/host_set.h"
#include "daemon/query/engine/host_coverage.h"
#include "daemon/query/engine/hosts.h"
#include "daemon/query/engine/measures.h"

namespace kheat {
namespace {

struct HostTime {
  Nanos covered{};
  bool sampled = false;  // a perf.data file may cover a time with other events alone
};

// Adds the host's windows to `all`.
HostTime time_of_host(const QueryInput& host, const v1::Filter& filter, const Measure& measure,
                      JointTime& all) {
  std::vector<Measure> events;
  for (const v1::Filter& one : filters_by_event(filter)) events.push_back(measure_of(host, one));
  const Measure& own = events.front();
  HostTime time;
  scan_windows(host, {.processes = false, .functions = false, .samples = false},
               [&](const WindowPtr& window) {
                 const auto is_on_too = [&](const Measure& other) {
                   return other == own || are_on_together(own, other, *window);
                 };
                 const Nanos covered = time_on(own, *window);
                 if (covered == 0ns || !std::ranges::all_of(events, is_on_too)) return;
                 time.covered += covered;
                 time.sampled = time.sampled || measure != kCpuTime || !window->cpus.empty();
                 all.add({window->start, window->end}, covered);
               });
  // Such as cycles:u and cycles:k.
  if (time.sampled && own != measure) {
    throw UsageError(
        "cannot add up these hosts",
        fmt::format("{} has {}, and another has {}", host.host, own.name, measure.name),
        "choose one with --host NAME");
  }
  return time;
}

// Hands on rows with their weights multiplied. What rounding takes from one row goes to the next.
class ScaledRows final : public RowSink {
 public:
  explicit ScaledRows(RowSink& sink) : sink_(sink) {}

  bool shows_subsystems() const override { return sink_.shows_subsystems(); }
  void enter_host(const ScannedHost& host) override {
    scale_ = host.scale;
    sink_.enter_host(host);
  }
  void enter(const Catalog& catalog) override { sink_.enter(catalog); }
  void leave(const Catalog& catalog) override { sink_.leave(catalog); }

  void add(const WindowRows& window, std::span<const Row> rows) override {
    constexpr double kLargestSum = 9e18;
    rows_.assign(rows.begin(), rows.end());
    for (Row& row : rows_) {
      const double value = scale_ * static_cast<double>(row.weight.value) + rounded_off_;
      const double cycles = scale_ * static_cast<double>(row.weight.cycles);
      sum_ += std::max(std::abs(value), cycles / 2);
      if (sum_ > kLargestSum) {
        throw Error("cannot add up these hosts", "so much time does not fit in 64 bits",
                    "narrow the range, or choose fewer with --host");
      }
      if (scale_ == 1) continue;
      row.weight.value = std::llround(value);
      row.weight.cycles = static_cast<std::uint64_t>(cycles);
      rounded_off_ = value - static_cast<double>(row.weight.value);
    }
    sink_.add(window, rows_);
  }

 private:
  RowSink& sink_;
  double scale_ = 1;
  double rounded_off_ = 0;
  double sum_ = 0;
  std::vector<Row> rows_;
};

}  // namespace

v1::Coverage scan_hosts(const QueryInput& input, const v1::Filter& filter, const Needs& needs,
                        RowSink& sink) {
  const Measure measure = measure_of(input, filter);
  const HostSum sum = sink.sums_hosts(measure);
  if (sum == HostSum::refused) throw needs_one_host(input.archive.hosts());
  if (!filter.pids().empty()) {
    throw needs_one_host(input.archive.hosts(), "a pid is a different process on each host");
  }

  const std::vector<QueryInput> hosts = each_host(input);
  JointTime joint;
  std::vector<HostTime> times;
  for (const QueryInput& host : hosts) {
    JointTime own;
    times.push_back(time_of_host(host, filter, measure, own));
    if (times.back().sampled) joint.add(own);
  }
  const Nanos covered = joint.covered();

  ScaledRows scaled(sink);
  std::vector<v1::Coverage> parts;
  for (std::uint32_t number = 0; number < hosts.size(); ++number) {
    const HostTime& time = times[number];
    const bool scales = sum == HostSum::rates && time.sampled;
    scaled.enter_host(
        {number, hosts[number].host, scales ? to_seconds(covered) / to_seconds(time.covered) : 1});
    // An empty range still checks the request, and describes the measure.
    const TimeRange range = time.sampled ? input.range : TimeRange{input.range.to, input.range.to};
    parts.push_back(scan_rows_if_any(narrowed(hosts[number], range), filter, needs, scaled));
  }
  return coverage_of_hosts(parts, input.range, joint, sum);
}

}  // namespace kheat
