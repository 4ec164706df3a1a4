#include "daemon/query/engine/trend.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "daemon/query/engine/hosts.h"

namespace kheat {
namespace {

constexpr std::uint32_t kMostTrendSteps = 240;

}  // namespace

Trend::Trend(const QueryInput& input, std::uint32_t most_steps) : span_(input.range) {
  const std::optional<TimeRange> extent = input.archive.extent();
  if (most_steps == 0 || !extent) return;
  if (!has_several_hosts(input)) span_.from = std::min(span_.from, span_.to - kMinute);
  span_.from = std::max(extent->from, span_.from);
  if (span_.to <= span_.from) return;
  const Nanos window = std::max(input.archive.resolution(span_).window, kMillisecond);
  const std::int64_t windows = (span_.to - span_.from + window / 2) / window;
  steps_ = static_cast<std::uint32_t>(
      std::clamp<std::int64_t>(windows, 1, std::min(most_steps, kMostTrendSteps)));
  covered_.resize(steps_);
}

void Trend::scan_before(const QueryInput& input, const v1::Filter& filter, Needs needs,
                        RowSink& sink) const {
  if (!wanted() || span_.from >= input.range.from) return;
  const QueryInput earlier = narrowed(input, {span_.from, input.range.from});
  // Across a tier's edge the older rows lack dimensions, and a trend is not worth an error.
  const Resolution here = input.archive.resolution(input.range);
  const Resolution there = input.archive.resolution(earlier.range);
  if (here.threads != there.threads || here.cpus != there.cpus || here.pids != there.pids) return;
  needs.functions = false;
  scan_rows_if_any(earlier, filter, needs, sink);
}

void Trend::enter_host(const ScannedHost& host) {
  rates_earlier_.resize(values_.size());
  for (std::size_t i = 0; i < values_.size(); ++i) {
    if (values_[i] != 0 && covered_[i % steps_] > 0) {
      rates_earlier_[i] += values_[i] / covered_[i % steps_];
    }
    values_[i] = 0;
  }
  covered_earlier_[host_.name] = std::exchange(covered_, std::vector<float>(steps_));
  host_ = host;
}

void Trend::enter(const WindowRows& window) {
  shares_.clear();
  if (step() == 0ns || window.end <= window.start) return;
  // As in cores_of(): a time is divided by a time, and any other value is per second.
  const bool is_time = window.table == nullptr || window.table->measure.is_time();
  const auto covered = is_time ? static_cast<float>(window.covered.count())
                               : static_cast<float>(to_seconds(window.covered));
  for (std::uint32_t i = 0; i < steps_; ++i) {
    const WallTime from = span_.from + i * step();
    const Nanos overlap = std::min(window.end, from + step()) - std::max(window.start, from);
    if (overlap <= 0ns) continue;
    const float part = static_cast<float>(overlap.count()) /
                       static_cast<float>((window.end - window.start).count());
    shares_.push_back({i, part / static_cast<float>(host_.scale)});
    covered_[i] += part * covered;
  }
}

void Trend::spread(std::uint32_t group, std::int64_t value) {
  const std::size_t first = std::size_t{group} * steps_;
  if (first >= values_.size()) values_.resize(first + steps_);
  for (const Share& share : shares_) {
    values_[first + share.step] += share.part * static_cast<float>(value);
  }
}

std::vector<float> Trend::cores(std::uint32_t group, const std::string& host) const {
  std::vector<float> result(steps_, std::numeric_limits<float>::quiet_NaN());
  const std::size_t first = std::size_t{group} * steps_;
  const auto counts = [&](const std::string& name) {
    return host.empty() || host_.name.empty() || name == host;
  };
  for (std::uint32_t i = 0; i < steps_; ++i) {
    const auto covers = [&](const auto& earlier) {
      return earlier.second[i] > 0 && counts(earlier.first);
    };
    const bool current = covered_[i] > 0 && counts(host_.name);
    if (!current && std::ranges::none_of(covered_earlier_, covers)) continue;
    result[i] = first < rates_earlier_.size() ? rates_earlier_[first + i] : 0;
    if (current && first < values_.size()) result[i] += values_[first + i] / covered_[i];
  }
  return result;
}

}  // namespace kheat
