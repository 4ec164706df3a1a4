#include "daemon/query/engine/hosts.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "common/glob.h"
#include "common/text.h"
#include "daemon/model/host_set.h"
#include "daemon/model/time_ranges.h"
#include "daemon/query/engine/origin.h"
#include "kheat/v1/common.pb.h"

namespace kheat {
namespace {

constexpr int kMostHostGlobs = 1000;

// "db1" also matches "db1.example.com", and "localhost" each "localhost@FILE". A glob that spells
// out one host's whole name matches no other.
std::vector<std::size_t> hosts_matching(const std::string& given,
                                        const std::vector<HostArchive>& hosts) {
  const std::string glob = lower_case(given);
  std::vector<std::size_t> found;
  for (std::size_t i = 0; i < hosts.size(); ++i) {
    const std::string name = lower_case(hosts[i].name);
    if (glob == name || glob == literal_glob(name)) return {i};
    const std::string recorded = name.substr(0, name.find('@'));
    if (glob_matches(glob, name) || glob_matches(glob, recorded) ||
        glob_matches(glob, recorded.substr(0, recorded.find('.')))) {
      found.push_back(i);
    }
  }
  if (!found.empty()) return found;
  // A host that does not know its domain answers to any.
  for (std::size_t i = 0; i < hosts.size(); ++i) {
    if (glob.starts_with(lower_case(hosts[i].name) + '.')) found.push_back(i);
  }
  return found;
}

std::vector<HostArchive> hosts_selected(const std::vector<HostArchive>& hosts,
                                        const v1::Filter& filter, bool recorded) {
  if (filter.hosts().empty()) return hosts;
  if (filter.hosts_size() > kMostHostGlobs) {
    throw UsageError("the filter is too large",
                     fmt::format("--host takes at most {} patterns", kMostHostGlobs),
                     "use a glob, such as 'web*'");
  }
  std::set<std::size_t> numbers;
  for (const std::string& glob : filter.hosts()) {
    const std::vector<std::size_t> found = hosts_matching(glob, hosts);
    if (found.empty()) {
      throw UsageError(
          fmt::format("no host matches {}", in_quotes(glob)),
          fmt::format("{} {}", recorded ? "the recordings are of" : "this daemon samples only",
                      names_of(hosts)),
          hosts.size() > 1 ? "choose among those"
                           : "to see another, open its recording with --file");
    }
    numbers.insert(found.begin(), found.end());
  }
  std::vector<HostArchive> selected;
  selected.reserve(numbers.size());
  for (const std::size_t number : numbers) selected.push_back(hosts[number]);
  return selected;
}

QueryInput input_of(const HostArchive& host, TimeRange range, const QueryInput& all) {
  return {*host.archive, range, [archive = host.archive] { return archive->loaded_images(); },
          all.cancelled, host.name};
}

}  // namespace

QueryInput on_hosts(const QueryInput& input, const v1::Filter& filter) {
  std::vector<HostArchive> hosts = input.archive.hosts();
  if (hosts.empty()) {
    if (!filter.hosts().empty()) {
      hosts_selected({{host_of(input), &input.archive}}, filter, !input.archive.origin().empty());
    }
    return input;
  }
  hosts = hosts_selected(hosts, filter, true);
  const auto is_absent = [&](const HostArchive& host) {
    return !overlap(host.archive->extent().value_or(TimeRange{}), input.range);
  };
  if (!std::ranges::all_of(hosts, is_absent)) std::erase_if(hosts, is_absent);

  auto chosen = std::make_shared<const HostSet>(hosts);
  const TimeRange range =
      input.range == input.archive.extent() ? chosen->extent().value_or(input.range) : input.range;
  if (hosts.size() == 1) return input_of(hosts.front(), range, input);
  return {*chosen, range, {}, input.cancelled, {}, chosen};
}

std::vector<QueryInput> each_host(const QueryInput& input) {
  std::vector<QueryInput> inputs;
  for (const HostArchive& host : input.archive.hosts()) {
    inputs.push_back(input_of(host, input.range, input));
  }
  if (inputs.empty()) inputs.push_back(input);
  return inputs;
}

std::string host_of(const QueryInput& input) {
  return input.host.empty() ? valid_utf8(origin_of(input.archive)["host"]) : input.host;
}

}  // namespace kheat
