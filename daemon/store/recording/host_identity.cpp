#include "daemon/store/recording/host_identity.h"

#include <sys/sysinfo.h>
#include <boost/uuid/name_generator_sha1.hpp>

#include <algorithm>
#include <filesystem>
#include <numeric>
#include <set>

#include "common/text.h"
#include "daemon/base/files.h"
#include "daemon/model/time_ranges.h"

namespace kheat {
namespace {

// A recording is passed on, and machine-id(5) asks that the id itself is not.
std::string digest_of_id(std::string_view id) {
  const std::string text = "kheat " + std::string(id);
  const boost::uuids::uuid digest =
      boost::uuids::name_generator_sha1(boost::uuids::uuid{})(text.data(), text.size());
  return to_hex(std::string(digest.begin(), digest.end()));
}

// What bears on one recording's machine, ready for comparing.
struct MachineClues {
  explicit MachineClues(const RecordedHost& recording)
      : named(!recording.given_name.empty()), scoped(recording.scoped), extent(recording.extent) {
    std::map<std::string, std::string> origin = recording.origin;
    name = valid_utf8(named ? recording.given_name : origin["host"]);
    if (name.empty()) name = kUnknownHost;
    labels = lower_case(name) + '.';
    architecture = origin["machine"];
    machine_id = origin["machine_id"];
    boot_id = origin["boot_id"];
    // It is reckoned from the uptime, in whole seconds.
    const auto booted = parse_integer<std::uint32_t>(origin["booted"]);
    if (booted && extent) {
      const TimeRange up{WallTime(*booted * kSecond) + 2 * kSecond, extent->to};
      if (up.from < up.to) uptime = up;
    }
  }

  bool nameless() const { return !named && name == kUnknownHost; }

  bool named;
  bool scoped;
  std::optional<TimeRange> extent;
  std::string name;
  std::string labels;  // the name in lower case, with a dot after each part
  std::string architecture, machine_id, boot_id;
  std::optional<TimeRange> uptime;  // a time throughout which that boot was running
};

enum class Sameness : std::uint8_t { different, possible, certain };

Sameness sameness_of(const MachineClues& a, const MachineClues& b) {
  if (a.named || b.named) return a.labels == b.labels ? Sameness::certain : Sameness::different;
  // "db1" and "db1.example.com" are one name.
  const bool one_name = a.nameless() || b.nameless() || a.labels.starts_with(b.labels) ||
                        b.labels.starts_with(a.labels);
  if (!a.boot_id.empty() && a.boot_id == b.boot_id) {
    // Containers share a boot, and each records its own processes under a name of its own.
    const bool renamed = a.machine_id == b.machine_id && !(a.scoped && b.scoped);
    return one_name || renamed ? Sameness::certain : Sameness::different;
  }
  const auto differ = [](const std::string& one, const std::string& other) {
    return !one.empty() && !other.empty() && one != other;
  };
  // Clones can share a machine id, but one machine never runs two boots at once.
  const bool up_together =
      differ(a.boot_id, b.boot_id) && a.uptime && b.uptime && overlap(*a.uptime, *b.uptime);
  if (up_together || differ(a.machine_id, b.machine_id) || differ(a.architecture, b.architecture)) {
    return Sameness::different;
  }
  return one_name ? Sameness::possible : Sameness::different;
}

// Null if the recording is to be a host of its own.
HostGroup* group_for(const MachineClues& recording, std::vector<HostGroup>& groups,
                     const std::vector<MachineClues>& all) {
  std::vector<HostGroup*> candidates;
  HostGroup* overlapped = nullptr;
  for (HostGroup& group : groups) {
    bool possible = true;
    bool overlaps = false;
    for (const std::size_t member : group.recordings) {
      const MachineClues& other = all[member];
      const Sameness sameness = sameness_of(recording, other);
      if (sameness == Sameness::certain) return &group;
      possible = possible && sameness == Sameness::possible;
      overlaps = overlaps ||
                 (recording.extent && other.extent && overlap(*recording.extent, *other.extent));
    }
    if (possible) candidates.push_back(&group);
    if (possible && overlaps) overlapped = &group;
  }
  return candidates.size() == 1 ? candidates.front() : overlapped;
}

// Adds its first file's name to each name that is shared, or its path, or else a number.
void tell_namesakes_apart(std::vector<HostGroup>& groups,
                          const std::vector<RecordedHost>& recordings) {
  const std::vector<HostGroup> plain = groups;
  for (int attempt = 0; attempt < 3; ++attempt) {
    std::multiset<std::string> names;
    for (const HostGroup& group : groups) names.insert(lower_case(group.name));
    for (std::size_t i = 0; i < groups.size(); ++i) {
      if (names.count(lower_case(groups[i].name)) == 1) continue;
      const std::size_t first = groups[i].recordings.front();
      std::string mark = recordings[first].path;
      if (attempt == 0) mark = std::filesystem::path(mark).filename();
      if (attempt == 2) mark = std::to_string(first + 1);
      groups[i].name = plain[i].name + '@' + valid_utf8(mark);
    }
  }
}

}  // namespace

std::map<std::string, std::string> identity_of_this_host() {
  std::map<std::string, std::string> identity;
  for (const auto& [key, path] : {std::pair("machine_id", "/etc/machine-id"),
                                  {"boot_id", "/proc/sys/kernel/random/boot_id"}}) {
    const std::string id = read_file(path).value_or("");
    if (!trim(id).empty()) identity[key] = digest_of_id(trim(id));
  }
  struct sysinfo machine {};
  ::sysinfo(&machine);
  identity["booted"] = std::to_string(wall_now().time_since_epoch() / kSecond - machine.uptime);
  return identity;
}

std::vector<HostGroup> group_by_host(const std::vector<RecordedHost>& recordings) {
  const std::vector<MachineClues> all(recordings.begin(), recordings.end());
  // Those that say most come first, so that a vague one meets every host that it could be.
  std::vector<std::size_t> order(all.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t i) {
    return std::tuple(!all[i].nameless(), !all[i].boot_id.empty(), all[i].labels.size());
  });
  std::vector<HostGroup> groups;
  for (const std::size_t i : order) {
    HostGroup* group = group_for(all[i], groups, all);
    if (group == nullptr) group = &groups.emplace_back(HostGroup{all[i].name});
    group->recordings.push_back(i);
  }
  for (HostGroup& group : groups) std::ranges::sort(group.recordings);
  tell_namesakes_apart(groups, recordings);
  std::ranges::sort(groups, {}, &HostGroup::name);
  return groups;
}

}  // namespace kheat
