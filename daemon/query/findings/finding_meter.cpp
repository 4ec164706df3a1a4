#include "daemon/query/findings/finding_meter.h"

#include <algorithm>

namespace kheat {
namespace {

// A workload counts as at least this busy, so that a few samples of a light one prove nothing.
constexpr double kLeastWorkloadCores = 0.5;
// One program among a workload's many may well have more of some kind of work than the rest.
constexpr double kStricterForProcesses = 2;
// Threads such as kswapd do nothing else, so only their time can be judged.
constexpr double kBusyKernelThreadCores = 0.6;

struct WorkloadTime {
  double all = 0;
  std::array<double, kFindingRules> by_rule{};
};

}  // namespace

// A kernel thread is no part of the root cgroup's work, and alone cannot make the host look ill.
std::array<FindingMeter::Workload, 3> FindingMeter::workloads_of(const Row& row) const {
  const Thread& thread = catalog_->threads[row.thread];
  if (row.context == Context::kthread) {
    const Workload alone{Level::kernel_thread, thread.process_name};
    return {alone, alone, alone};
  }
  return {{{Level::host, kNone},
           {Level::cgroup, thread.cgroup},
           {Level::process, thread.process_name}}};
}

void FindingMeter::read(const WindowRows& window) {
  catalog_ = window.catalog.get();
  found_.clear();
  costs_ = {};
  const auto covered = static_cast<double>(window.covered.count());
  double with_signs = 0;
  for (const Row& row : window.rows) {
    if (catalog_->works[row.work].signs != 0) with_signs += static_cast<double>(row.weight.value);
  }
  const double least_share =
      std::ranges::min_element(finding_rules(), {}, &FindingRule::least_share)->least_share;
  if (with_signs <= least_share * kLeastWorkloadCores * covered) return;

  std::map<Workload, WorkloadTime> times;
  for (const Row& row : window.rows) {
    const Signs signs = catalog_->works[row.work].signs;
    const auto time = static_cast<double>(row.weight.value);
    const std::array workloads = workloads_of(row);
    for (const Workload& workload :
         std::span(workloads).first(row.context == Context::kthread ? 1 : workloads.size())) {
      WorkloadTime& sum = times[workload];
      sum.all += time;
      if (signs == 0) continue;
      for (const FindingRule& rule : finding_rules()) {
        if ((signs & rule.signs) != 0) sum.by_rule.at(number_of(rule)) += time;
      }
    }
  }
  for (const auto& [workload, sum] : times) {
    const Level level = workload.first;
    const double whole = std::max(sum.all, kLeastWorkloadCores * covered);
    for (const FindingRule& rule : finding_rules()) {
      if (level == Level::process && !rule.by_process) continue;
      double needed = rule.least_share * whole;
      if (level == Level::process) needed *= kStricterForProcesses;
      if (level == Level::kernel_thread)
        needed = std::max(needed, kBusyKernelThreadCores * covered);
      if (sum.by_rule.at(number_of(rule)) > needed) found_[workload] |= 1U << number_of(rule);
    }
  }
  for (const Row& row : window.rows) {
    if (const FindingRule* rule = finding_of(row)) costs_.at(number_of(*rule)) += row.weight;
  }
}

const FindingRule* FindingMeter::finding_of(const Row& row) const {
  if (found_.empty()) return nullptr;
  const Signs signs = catalog_->works[row.work].signs;
  if (signs == 0) return nullptr;
  Found found = 0;
  for (const Workload& workload : workloads_of(row)) {
    if (const auto entry = found_.find(workload); entry != found_.end()) found |= entry->second;
  }
  for (const FindingRule& rule : finding_rules()) {
    if ((found >> number_of(rule) & 1U) != 0 && (signs & (rule.signs | rule.brings)) != 0) {
      return &rule;
    }
  }
  return nullptr;
}

}  // namespace kheat
