#include "daemon/model/cgroup_paths.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/text.h"

namespace kheat {
namespace {

std::string_view parent_part(CgroupParts parts) {
  return parts.size() > 1 ? parts[parts.size() - 2] : "";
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
  return fmt::format("{}:{}", runtime, oci->short_id());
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

// What stands between the two, or nothing.
std::string_view between(std::string_view text, std::string_view prefix, std::string_view suffix) {
  if (!text.starts_with(prefix)) return {};
  text.remove_prefix(prefix.size());
  return text.ends_with(suffix) ? text.substr(0, text.size() - suffix.size()) : "";
}

// The name in the title of an LXC or systemd-nspawn container. A virtual machine has none.
std::string system_container_name(std::string_view title) {
  if (title.starts_with("lxc:")) return std::string(between(title, "lxc:", ""));
  if (title.starts_with("machine-")) return std::string(between(title, "machine-", ".scope"));
  return without_unit_escapes(between(title, "systemd-nspawn@", ".service"));
}

// From "podUID", or "kubepods-CLASS-podUID.slice", which has underscores for dashes. A static pod's
// UID has no dashes.
std::string kubernetes_pod_id(std::string_view part) {
  part = part.substr(0, part.find(".slice"));
  std::string id(part.substr(part.starts_with("pod") ? 0 : part.rfind('-') + 1));
  std::ranges::replace(id, '_', '-');
  id = std::string(between(id, "pod", ""));
  const bool is_id = id.find_first_not_of("0123456789abcdef-") == std::string::npos;
  return is_id && (id.size() == 32 || id.size() == 36) ? id : "";
}

void note_pod(std::string_view part, ContainerPlace& place) {
  constexpr std::size_t kShortUidLength = 8;
  if (std::string id = kubernetes_pod_id(part); !id.empty()) {
    place.pod = "pod:" + id.substr(0, kShortUidLength);
    place.pod_id = std::move(id);
  } else if (const auto oci = oci_part(between(part, "", ".slice"));
             oci && oci->prefix.ends_with("libpod_pod_")) {
    place.pod = fmt::format("podman:{}", oci->short_id());
  }
}

}  // namespace

std::vector<std::string_view> parts_of_cgroup(std::string_view path) {
  std::vector<std::string_view> parts = split(path, '/');
  std::erase(parts, "");
  return parts;
}

std::optional<OciPart> oci_part(std::string_view part) {
  constexpr std::size_t kIdLength = 64;
  if (part.ends_with(".scope")) part.remove_suffix(6);
  if (part.size() < kIdLength) return std::nullopt;
  const std::string_view id = part.substr(part.size() - kIdLength);
  if (id.find_first_not_of("0123456789abcdef") != std::string_view::npos) return std::nullopt;
  return OciPart{part.substr(0, part.size() - kIdLength), id};
}

std::optional<std::string> guest_title(CgroupParts parts) {
  if (auto title = oci_title(parts)) return title;
  if (auto title = lxc_title(parts)) return title;
  return machine_title(parts.back());
}

ContainerPlace place_of_cgroup(std::string_view path) {
  const std::vector<std::string_view> parts = parts_of_cgroup(path);
  ContainerPlace place;
  for (std::size_t count = 1; count <= parts.size(); ++count) {
    const std::string_view part = parts[count - 1];
    note_pod(part, place);
    const std::optional<std::string> title = guest_title({parts.data(), count});
    // A container of systemd-nspawn that machined does not know has a scope of its own name.
    if (!title && count == 2 && parts.size() > 2 && parts[0] == "machine.slice" &&
        parts[2] == "payload") {
      place.container = without_unit_escapes(between(part, "", ".scope"));
      break;
    }
    if (!title) continue;
    const std::optional<OciPart> oci = oci_part(part);
    // Without systemd, Podman's pod is a folder that is named by its id, around its containers'.
    if (oci && oci->prefix.empty() && count == 2 && parts[0] == "libpod_parent") {
      place.pod = fmt::format("podman:{}", oci->short_id());
      continue;
    }
    place.container = oci ? *title : system_container_name(*title);
    if (oci) place.container_id = oci->id;
    break;
  }
  return place;
}

}  // namespace kheat
