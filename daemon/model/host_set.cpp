#include "daemon/model/host_set.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "common/word_list.h"

namespace kheat {

std::optional<TimeRange> HostSet::extent() const {
  std::optional<TimeRange> all;
  for (const HostArchive& host : hosts_) {
    const std::optional<TimeRange> own = host.archive->extent();
    if (!own) continue;
    all = all ? TimeRange{std::min(all->from, own->from), std::max(all->to, own->to)} : *own;
  }
  return all;
}

Resolution HostSet::resolution(TimeRange range) const {
  Resolution coarsest{.window = 0ns};
  for (const HostArchive& host : hosts_) {
    const Resolution own = host.archive->resolution(range);
    coarsest = {std::max(coarsest.window, own.window), coarsest.threads && own.threads,
                coarsest.cpus && own.cpus, coarsest.pids && own.pids};
  }
  return coarsest;
}

void HostSet::scan(TimeRange /*range*/, const Needs& /*needs*/, const Visit& /*visit*/) const {
  throw needs_one_host(hosts_);
}

std::vector<Event> HostSet::events(TimeRange /*range*/) const { throw needs_one_host(hosts_); }

std::optional<std::string> HostSet::blob(BlobId id) const {
  for (const HostArchive& host : hosts_) {
    if (std::optional<std::string> content = host.archive->blob(id)) return content;
  }
  return std::nullopt;
}

std::map<std::string, std::string> HostSet::origin() const {
  std::map<std::string, std::set<std::string>> values;
  for (const HostArchive& host : hosts_) {
    for (const auto& [key, value] : host.archive->origin()) values[key].insert(value);
  }
  std::map<std::string, std::string> origin;
  for (const auto& [key, all] : values) origin[key] = fmt::format("{}", fmt::join(all, ", "));
  origin["host"] = names_of(hosts_);
  return origin;
}

std::string names_of(const std::vector<HostArchive>& hosts) {
  constexpr std::size_t kMostHostsNamed = 20;
  std::vector<std::string> names;
  names.reserve(hosts.size());
  for (const HostArchive& host : hosts) names.push_back(host.name);
  return in_a_list(names, kMostHostsNamed);
}

Error needs_one_host(const std::vector<HostArchive>& hosts, const std::string& what) {
  return Error(what,
               fmt::format("the recordings are of {} hosts: {}", hosts.size(), names_of(hosts)),
               "choose one with --host NAME, or open only its files");
}

}  // namespace kheat
