#include "daemon/query/engine/cgroups.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <utility>
#include <vector>

#include "common/glob.h"
#include "daemon/model/catalog.h"
#include "daemon/model/cgroup_paths.h"

namespace kheat {
namespace {

bool is_systemd_unit(std::string_view part) {
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{".service", ".scope", ".socket", ".mount", ".swap"},
      [&](std::string_view type) { return part.ends_with(type); });
}

// Whether the glob names the last part by itself, whatever it lies in.
bool part_matches(const std::string& glob, CgroupParts parts) {
  const std::string part(parts.back());
  if (glob_matches(glob, part) || glob_matches(glob + ".service", part)) return true;
  const std::optional<std::string> guest = guest_title(parts);
  if (guest && glob_matches(glob, *guest)) return true;
  const std::optional<OciPart> oci = oci_part(part);
  if (oci && glob_matches(glob, fmt::format("{}:{}", oci->prefix, oci->short_id()))) return true;
  // A container's id, as short as its runtime prints it or longer.
  return (oci || !is_systemd_unit(part)) && glob.size() >= kShortIdLength &&
         part.find(glob) != std::string::npos;
}

}  // namespace

std::string cgroup_title(std::string_view path) {
  if (path.empty()) return std::string(kUnknownName);
  const std::vector<std::string_view> parts = parts_of_cgroup(path);
  std::vector<std::string> titles;  // the containers, outermost first
  std::string_view unit;            // the innermost in the last of them
  for (std::size_t count = 1; count <= parts.size(); ++count) {
    if (std::optional<std::string> guest = guest_title({parts.data(), count})) {
      titles.push_back(std::move(*guest));
      unit = {};
    } else if (is_systemd_unit(parts[count - 1])) {
      unit = parts[count - 1];
    }
  }
  if (!unit.empty()) titles.emplace_back(unit);
  if (titles.empty()) return std::string(path.ends_with(".slice") ? parts.back() : path);
  return fmt::format("{}", fmt::join(titles, "/"));
}

bool cgroup_matches(std::string_view pattern, const std::string& path) {
  if (path.empty()) return false;
  constexpr std::string_view kMount = "/sys/fs/cgroup";
  if (pattern.starts_with(kMount)) pattern.remove_prefix(kMount.size());
  while (pattern.ends_with('/')) pattern.remove_suffix(1);
  if (pattern.empty()) return true;

  const std::string glob(pattern);
  const std::vector<std::string_view> parts = parts_of_cgroup(path);
  std::string above;
  for (std::size_t count = 1; count <= parts.size(); ++count) {
    above.append("/").append(parts[count - 1]);
    if (glob_matches(glob, above) || glob_matches(glob, above.substr(1))) return true;
    const std::string title = cgroup_title(above);
    if (glob_matches(glob, title)) return true;
    // A slice that is its own title is matched whole, and not by a piece of its name.
    if (title == parts[count - 1] && !is_systemd_unit(title)) continue;
    if (part_matches(glob, {parts.data(), count})) return true;
  }
  return false;
}

}  // namespace kheat
