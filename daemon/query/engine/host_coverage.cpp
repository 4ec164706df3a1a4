#include "daemon/query/engine/host_coverage.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "common/text.h"
#include "common/word_list.h"

namespace kheat {
namespace {

void add_host_counts(const v1::Coverage& host, v1::Coverage& all) {
  all.set_samples(all.samples() + host.samples());
  all.set_idle(all.idle() + host.idle());
  all.set_lost(all.lost() + host.lost());
  all.set_unseen(all.unseen() + host.unseen());
  all.set_cpus(all.cpus() + host.cpus());
  all.set_recordings(all.recordings() + std::max(host.recordings(), 1U));
  if (host.has_count()) all.set_count(all.count() + host.count());
  for (const auto& lost : host.lost_by_reason()) {
    (*all.mutable_lost_by_reason())[lost.first] += lost.second;
  }
}

// Each setting is that of the host that sees least.
void add_host_settings(const v1::Coverage& host, v1::Coverage& all) {
  if (host.mixed_events() || host.event() != all.event()) all.set_mixed_events(true);
  if (host.event() == name_of(SamplingEvent::cpu_clock)) all.set_event(host.event());
  all.set_frequency(std::max(all.frequency(), host.frequency()));
  if (host.has_lowest_frequency()) {
    RateRange rates{all.lowest_frequency(), all.highest_frequency()};
    rates |= {host.lowest_frequency(), host.highest_frequency()};
    all.set_lowest_frequency(rates.lowest);
    all.set_highest_frequency(rates.highest);
  }
  all.set_resolution_seconds(std::max(all.resolution_seconds(), host.resolution_seconds()));
  if (host.kernel_hidden()) all.set_kernel_hidden(true);
  if (host.without_nmi()) all.set_without_nmi(true);
  if (host.scoped()) all.set_scoped(true);
  if (host.has_sampled() && !all.sampled()) {
    all.set_sampled(host.sampled());
    all.set_noun(host.noun());
  }
  for (const std::string& dimension : host.dropped()) {
    if (std::ranges::count(all.dropped(), dimension) == 0) all.add_dropped(dimension);
  }
}

// A notice's figures are those of one host, so it is given once, for the host that it hurt most.
void add_host_bounds(const std::vector<v1::Coverage>& hosts, v1::Coverage& all) {
  struct Met {
    v1::BoundMet sum;
    std::uint64_t most = 0;
    std::vector<std::string> hurt;  // the host whose notice it is comes first
  };
  std::map<std::string, Met> by_name;
  for (const v1::Coverage& host : hosts) {
    for (const v1::BoundMet& bound : host.bounds()) {
      Met& met = by_name[bound.name()];
      met.sum.set_name(bound.name());
      met.sum.set_setting(bound.setting());
      met.sum.set_samples(met.sum.samples() + bound.samples());
      if (bound.notice().empty()) continue;
      met.hurt.push_back(host.host());
      if (met.hurt.size() > 1 && bound.samples() <= met.most) continue;
      std::swap(met.hurt.front(), met.hurt.back());
      met.most = bound.samples();
      met.sum.set_notice(fmt::format("{}: {}", host.host(), bound.notice()));
    }
  }
  for (auto& [name, met] : by_name) {
    if (met.hurt.size() > 1) {
      *met.sum.mutable_notice() += fmt::format(
          " The same limit hurt {}.", in_a_list({met.hurt.begin() + 1, met.hurt.end()}, 3));
    }
    *all.add_bounds() = met.sum;
  }
}

void add_joint_time(TimeRange range, const JointTime& time, v1::Coverage& all) {
  const Nanos rounding = scaled(kSecond, all.resolution_seconds() / 2);
  const std::vector<TimeRange> stretches = time.stretches();
  if (!stretches.empty()) {
    range = {std::min(range.from, stretches.front().from), std::max(range.to, stretches.back().to)};
  }
  WallTime reached = range.from;
  for (const TimeRange stretch : stretches) {
    add_gap({reached, stretch.from}, reached == range.from ? rounding : 0ns, all);
    reached = stretch.to;
  }
  add_gap({reached, range.to}, rounding, all);
  all.set_from_unix_ns(ns_of(range.from));
  all.set_to_unix_ns(ns_of(range.to));
  all.set_covered_seconds(to_seconds(time.covered()));
}

}  // namespace

void JointTime::join(Union& all, TimeRange range) {
  auto next = all.upper_bound(range.from);
  if (next != all.begin() && std::prev(next)->second >= range.from) --next;
  while (next != all.end() && next->first <= range.to) {
    range = {std::min(range.from, next->first), std::max(range.to, next->second)};
    next = all.erase(next);
  }
  all.emplace(range.from, range.to);
}

void JointTime::add(TimeRange window, Nanos covered) {
  join(windows_, window);
  join(measured_, {window.from, window.from + covered});
  longest_ += covered;
}

void JointTime::add(const JointTime& other) {
  for (const auto& [from, to] : other.windows_) join(windows_, {from, to});
  for (const auto& [from, to] : other.measured_) join(measured_, {from, to});
  longest_ = std::max(longest_, other.longest_);
}

Nanos JointTime::covered() const {
  Nanos sum{};
  for (const auto& [from, to] : measured_) sum += to - from;
  return std::max(sum, longest_);
}

std::vector<TimeRange> JointTime::stretches() const {
  std::vector<TimeRange> all;
  all.reserve(windows_.size());
  for (const auto& [from, to] : windows_) all.push_back({from, to});
  return all;
}

v1::Coverage coverage_of_hosts(const std::vector<v1::Coverage>& hosts, TimeRange range,
                               const JointTime& time, HostSum sum) {
  const auto has_data = [](const v1::Coverage& host) { return host.covered_seconds() > 0; };
  const auto found = std::ranges::find_if(hosts, has_data);
  const v1::Coverage& first = found != hosts.end() ? *found : hosts.front();
  v1::Coverage all;
  all.set_event(first.event());
  if (first.has_measure()) {
    all.set_measure(first.measure());
    all.set_unit(first.unit());
    all.set_noun(first.noun());
    if (first.has_whole()) all.set_whole(first.whole());
  }

  std::set<std::string> kernels;
  bool saw_whole_machine = false;
  for (const v1::Coverage& host : hosts) {
    v1::Coverage& listed = *all.add_hosts() = host;
    listed.clear_hosts();
    if (!has_data(host)) continue;
    add_host_counts(host, all);
    add_host_settings(host, all);
    const double share =
        sum == HostSum::rates ? 1 : host.covered_seconds() / to_seconds(time.covered());
    all.set_busy_cores(all.busy_cores() + share * host.busy_cores());
    all.set_steal_cores(all.steal_cores() + share * host.steal_cores());
    saw_whole_machine = saw_whole_machine || !host.scoped() || host.partly_scoped();
    for (const std::string_view kernel : split(host.kernel_release(), ',')) {
      if (!kernel.empty()) kernels.emplace(trim(kernel));
    }
  }
  if (all.scoped() && saw_whole_machine) all.set_partly_scoped(true);
  if (!kernels.empty()) all.set_kernel_release(fmt::format("{}", fmt::join(kernels, ", ")));
  add_host_bounds(hosts, all);
  add_joint_time(range, time, all);
  return all;
}

}  // namespace kheat
