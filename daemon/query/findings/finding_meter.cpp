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
  std::array<double, kFindingRules> by_rule{}, by_symptom{}, in_allowance{};

  void add(const Work& work, double time) {
    const Signs signs = work.signs;
    all += time;
    if (signs == 0) return;
    for (const FindingRule& rule : finding_rules()) {
      if ((signs & rule.signs) != 0) {
        by_rule.at(number_of(rule)) += time;
        if (work.subsystem == rule.allowance.subsystem) in_allowance.at(number_of(rule)) += time;
      }
      if (rule.symptom.all != 0 && (signs & rule.symptom.all) == rule.symptom.all) {
        by_symptom.at(number_of(rule)) += time;
      }
    }
  }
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
    const double time = window.time_to_judge(row);
    const std::array workloads = workloads_of(row);
    for (const Workload& workload :
         std::span(workloads).first(row.context == Context::kthread ? 1 : workloads.size())) {
      times[workload].add(catalog_->works[row.work], time);
    }
  }
  for (const auto& [workload, sum] : times) {
    const auto& [level, name] = workload;
    // The rows that history found too light to keep apart are no fair sample of any workload.
    if (catalog_->labels[name] == kOtherName) continue;
    const double whole = std::max(sum.all, kLeastWorkloadCores * covered) *
                         (level == Level::process ? kStricterForProcesses : 1);
    const double least = level == Level::kernel_thread ? kBusyKernelThreadCores * covered : 0;
    for (const FindingRule& rule : finding_rules()) {
      if (level == Level::process && !rule.by_process) continue;
      const std::size_t number = number_of(rule);
      const double allowed = std::min(sum.in_allowance.at(number), rule.allowance.cores * covered);
      if (window.less_extra_noise(sum.by_rule.at(number)) - allowed >
          std::max(least, rule.least_share * whole)) {
        found_[workload].at(number) |= rule.signs | rule.brings;
      }
      if (window.less_extra_noise(sum.by_symptom.at(number)) >
          std::max(least, rule.symptom.least_share * whole)) {
        found_[workload].at(number) |= rule.signs | rule.symptom.brings;
      }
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
  std::size_t first = kFindingRules;
  for (const Workload& workload : workloads_of(row)) {
    const auto found = found_.find(workload);
    for (std::size_t number = 0; found != found_.end() && number < first; ++number) {
      if ((signs & found->second.at(number)) != 0) first = number;
    }
  }
  return first < kFindingRules ? &finding_rules()[first] : nullptr;
}

}  // namespace kheat
