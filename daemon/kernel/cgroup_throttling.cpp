#include "daemon/kernel/cgroup_throttling.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "common/text.h"
#include "daemon/base/files.h"
#include "daemon/kernel/host_counters.h"

namespace kheat {
namespace {

constexpr Nanos kQuotaLife = 10 * kSecond;
constexpr std::size_t kMostQuotaReads = 32;
// A cgroup that uses less of its quota in a window is throttled in few of its periods.
constexpr double kLeastUseOfQuota = 0.1;

}  // namespace

CgroupThrottling::CgroupThrottling(const std::string& root)
    : is_v1_(path_exists(root + "/sys/fs/cgroup/cpu/cpu.cfs_quota_us")),
      mount_point_(root + (is_v1_ ? "/sys/fs/cgroup/cpu" : "/sys/fs/cgroup")) {}

void CgroupThrottling::count_use(const Window& window) {
  std::map<LabelId, Nanos> by_label;
  for (const Row& row : window.rows) {
    const Thread& thread = window.catalog->threads[row.thread];
    if (!thread.on_behalf) by_label[thread.cgroup] += Nanos(row.weight.value);
  }
  for (auto& [path, cgroup] : cgroups_) cgroup.used = {};
  for (const auto& [label, time] : by_label) {
    // The root cannot have a quota.
    for (std::string_view path = window.catalog->labels[label];
         path.size() > 1 && path.starts_with('/'); path = path.substr(0, path.rfind('/'))) {
      auto known = cgroups_.find(path);
      if (known == cgroups_.end()) known = cgroups_.emplace(path, Cgroup{}).first;
      known->second.used += time;
      known->second.sampled = window.end;
    }
  }
  std::erase_if(cgroups_, [&](const auto& entry) {
    return std::chrono::abs(window.end - entry.second.sampled) > kQuotaLife;
  });
}

double CgroupThrottling::quota_of(const std::string& path) const {
  const auto text = [&](const char* file) {
    return read_file(mount_point_ + path + file).value_or("");
  };
  // "QUOTA PERIOD", where the first is "max" or -1 if there is none.
  const std::string limit =
      is_v1_ ? text("/cpu.cfs_quota_us") + text("/cpu.cfs_period_us") : text("/cpu.max");
  const std::vector<std::string_view> words = split_words(limit);
  if (words.size() != 2) return 0;
  const auto quota = parse_integer<std::uint64_t>(words[0]);
  const auto period = parse_integer<std::uint64_t>(words[1]);
  return quota && period > 0U ? static_cast<double>(*quota) / static_cast<double>(*period) : 0;
}

void CgroupThrottling::read_throttling(const std::string& path, Cgroup& cgroup,
                                       Window& window) const {
  const auto total = number_after(is_v1_ ? "\nthrottled_time " : "\nthrottled_usec ",
                                  read_file(mount_point_ + path + "/cpu.stat").value_or(""));
  std::optional<Nanos> now;
  if (total) now = (is_v1_ ? 1ns : kMicrosecond) * static_cast<std::int64_t>(*total);
  const std::optional<Nanos> before = std::exchange(cgroup.throttled, now);
  const Nanos since = window.end - std::exchange(cgroup.throttled_read, window.end);
  cgroup.was_throttled = before && now > before && since > 0ns;
  if (!cgroup.was_throttled) return;
  // If it was not read for a while, this window gets only its part.
  const Nanos added = *cgroup.throttled - *before;
  window.facts[{FactKind::throttled, path}] = static_cast<std::uint64_t>(
      scaled(added, std::min(1.0, ratio(window.covered, since))).count());
}

void CgroupThrottling::fill(Window& window) {
  if (window.covered <= 0ns) return;
  count_use(window);
  std::vector<std::pair<double, decltype(cgroups_)::value_type*>> near_quota;
  std::size_t quota_reads = 0;
  for (auto& entry : cgroups_) {
    Cgroup& cgroup = entry.second;
    if (cgroup.used > 0ns && std::chrono::abs(window.end - cgroup.quota_read) > kQuotaLife &&
        quota_reads++ < kMostQuotaReads) {
      cgroup.quota = quota_of(entry.first);
      cgroup.quota_read = window.end;
    }
    if (cgroup.quota == 0) continue;
    const double use = ratio(cgroup.used, window.covered) / cgroup.quota;
    if (cgroup.was_throttled || use >= kLeastUseOfQuota) near_quota.emplace_back(use, &entry);
  }
  std::ranges::stable_sort(near_quota, std::greater(), [](const auto& each) { return each.first; });
  near_quota.resize(std::min(near_quota.size(), kMostRead));
  for (const auto& [use, entry] : near_quota) read_throttling(entry->first, entry->second, window);
}

}  // namespace kheat
