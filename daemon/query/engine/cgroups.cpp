#include "daemon/query/engine/cgroups.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "common/text.h"
#include "daemon/model/catalog.h"
#include "daemon/query/engine/glob.h"

namespace kheat {
namespace {

constexpr std::size_t kShortIdLength = 12;

// A path's parts, from the root down to the one in question.
using CgroupParts = std::span<const std::string_view>;

std::vector<std::string_view> parts_of_cgroup(std::string_view path) {
  std::vector<std::string_view> parts = split(path, '/');
  std::erase(parts, "");
  return parts;
}

std::string_view parent_part(CgroupParts parts) {
  return parts.size() > 1 ? parts[parts.size() - 2] : "";
}

bool is_systemd_unit(std::string_view part) {
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{".service", ".scope", ".socket", ".mount", ".swap"},
      [&](std::string_view type) { return part.ends_with(type); });
}

// A part that ends in the id of an OCI container.
struct OciPart {
  std::string_view prefix;
  std::string_view short_id;
};

std::optional<OciPart> oci_part(std::string_view part) {
  constexpr std::size_t kIdLength = 64;
  if (part.ends_with(".scope")) part.remove_suffix(6);
  if (part.size() < kIdLength) return std::nullopt;
  const std::string_view id = part.substr(part.size() - kIdLength);
  if (id.find_first_not_of("0123456789abcdef") != std::string_view::npos) return std::nullopt;
  return OciPart{part.substr(0, part.size() - kIdLength), id.substr(0, kShortIdLength)};
}

// "docker:0123456789ab", from "ID", "RUNTIME-ID.scope" or "SLICE:RUNTIME:ID".
std::optional<std::string> oci_title(CgroupParts parts) {
  const std::optional<OciPart> oci = oci_part(parts.back());
  if (!oci) return std::nullopt;
  std::string_view runtime = oci->prefix;
  if (runtime.ends_with(':')) {
    runtime.remove_suffix(1);
    runtime.remove_prefix(runtime.rfind(':') + 1);
  } else if (runtime.ends_with('-')) {
    runtime.remove_suffix(1);
  }
  if (runtime.empty()) runtime = parent_part(parts) == "docker" ? "docker" : "container";
  if (runtime == "libpod") runtime = "podman";
  if (runtime == "cri-containerd") runtime = "containerd";
  return fmt::format("{}:{}", runtime, oci->short_id);
}

// LXC, LXD and Incus use "lxc.payload.NAME", older LXC "lxc.payload/NAME", and Proxmox "/lxc/ID".
std::optional<std::string> lxc_title(CgroupParts parts) {
  constexpr std::string_view kPayload = "lxc.payload.";
  std::string_view name = parts.back();
  if (name.starts_with(kPayload)) {
    name.remove_prefix(kPayload.size());
  } else if (parent_part(parts) != "lxc.payload" && (parts.size() != 2 || parts[0] != "lxc")) {
    return std::nullopt;
  }
  return fmt::format("lxc:{}", name);
}

// systemd spells "-" as "\x2d". Only ASCII is restored, so the text stays valid UTF-8.
std::string without_unit_escapes(std::string_view name) {
  std::string plain;
  while (!name.empty()) {
    const std::optional<unsigned> code = name.starts_with("\\x") && name.size() >= 4
                                             ? parse_integer<unsigned>(name.substr(2, 2), 16)
                                             : std::nullopt;
    const bool escape = code && *code >= ' ' && *code <= '~';
    plain += escape ? static_cast<char>(*code) : name[0];
    name.remove_prefix(escape ? 4 : 1);
  }
  return plain;
}

// The scope of a machine that systemd knows. libvirt calls its own "DRIVER-ID-NAME", with a new ID
// at each start.
std::optional<std::string> machine_title(std::string_view part) {
  if (part.starts_with("systemd-nspawn@") && part.ends_with(".service")) return std::string(part);
  constexpr std::string_view kPrefix = "machine-";
  constexpr std::string_view kSuffix = ".scope";
  if (!part.starts_with(kPrefix) || !part.ends_with(kSuffix)) return std::nullopt;
  const std::string name = without_unit_escapes(
      part.substr(kPrefix.size(), part.size() - kPrefix.size() - kSuffix.size()));
  const std::vector<std::string_view> words = split(name, '-');
  if (words.size() < 3 || (words[0] != "qemu" && words[0] != "lxc") ||
      !parse_integer<unsigned>(words[1])) {
    return fmt::format("{}{}{}", kPrefix, name, kSuffix);
  }
  return fmt::format("{}:{}", words[0], name.substr(words[0].size() + words[1].size() + 2));
}

// If the last part is a container or virtual machine.
std::optional<std::string> guest_title(CgroupParts parts) {
  if (auto title = oci_title(parts)) return title;
  if (auto title = lxc_title(parts)) return title;
  return machine_title(parts.back());
}

// Whether the glob names the last part by itself, whatever it lies in.
bool part_matches(const std::string& glob, CgroupParts parts) {
  const std::string part(parts.back());
  if (glob_matches(glob, part) || glob_matches(glob + ".service", part)) return true;
  const std::optional<std::string> guest = guest_title(parts);
  if (guest && glob_matches(glob, *guest)) return true;
  const std::optional<OciPart> oci = oci_part(part);
  if (oci && glob_matches(glob, fmt::format("{}:{}", oci->prefix, oci->short_id))) return true;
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
