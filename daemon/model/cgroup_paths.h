#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// What a cgroup's path says by itself about the container, pod or virtual machine that it is in.
namespace kheat {

inline constexpr std::size_t kShortIdLength = 12;

// A path's parts, from the root down to the one in question.
using CgroupParts = std::span<const std::string_view>;

std::vector<std::string_view> parts_of_cgroup(std::string_view path);

// A part that ends in the id of an OCI container.
struct OciPart {
  std::string_view prefix;
  std::string_view id;

  std::string_view short_id() const { return id.substr(0, kShortIdLength); }
};

std::optional<OciPart> oci_part(std::string_view part);

// Such as "docker:0123456789ab" or "lxc:web", if the last part is a container or virtual machine.
std::optional<std::string> guest_title(CgroupParts parts);

// Each field is empty if there is no such thing.
struct ContainerPlace {
  // Names, where the path has them, and otherwise short ids.
  std::string container;
  std::string pod;
  // What the runtime and the kubelet know them by.
  std::string container_id;
  std::string pod_id;
};

// Of containers within containers it takes the outermost, which is the one that the host knows.
ContainerPlace place_of_cgroup(std::string_view path);

}  // namespace kheat
