#include "daemon/kernel/cgroups.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>

#include "bpf/common/thread.h"
#include "common/error.h"
#include "common/text.h"
#include "daemon/base/files.h"
#include "daemon/kernel/mounts.h"

namespace kheat {
namespace {

constexpr std::uint64_t kRootCgroupId = 1;
constexpr int kKernfsHandle = 0xfe;

constexpr const char* kUsualMountPoint = "/sys/fs/cgroup";

// The v1 hierarchies that may tell tasks apart, best first. systemd's own has every unit, and
// container runtimes join it too. A controller's has only the units that use that controller.
constexpr std::array kV1Options{"name=systemd", "cpuacct", "cpu", "pids", "memory"};

bool has_file_system(const char* path, long magic) {
  struct statfs status {};
  return ::statfs(path, &status) == 0 && status.f_type == magic;
}

bool has_inode(const std::string& path, std::uint64_t inode) {
  struct stat status {};
  return ::stat(path.c_str(), &status) == 0 && status.st_ino == inode;
}

bool has_option(std::string_view options, std::string_view option) {
  return std::ranges::count(split(options, ','), option) > 0;
}

// Where all of the v1 hierarchy with this option is mounted, or nothing. A container is often given
// only its own part.
std::string v1_mount_point(std::string_view option) {
  for (const Mount& mount : mounts_of("/proc/self")) {
    if (mount.type == "cgroup" && has_option(mount.options, option) &&
        has_file_system(mount.path.c_str(), CGROUP_SUPER_MAGIC) &&
        has_inode(mount.path, kRootCgroupId)) {
      return mount.path;
    }
  }
  return {};
}

// 0 if no hierarchy has this option. A line is NUMBER:OPTIONS:PATH.
int v1_number_of(std::string_view option) {
  int number = 0;
  for_each_line("/proc/self/cgroup", [&](std::string_view line) {
    const auto fields = split(line, ':');
    if (fields.size() >= 3 && has_option(fields[1], option)) {
      number = parse_integer<int>(fields[0]).value_or(0);
    }
  });
  return number;
}

UniqueFd open_folder(const std::string& path) {
  return UniqueFd(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

}  // namespace

const CgroupHierarchies& CgroupHierarchies::of_this_host() {
  static const CgroupHierarchies hierarchies;
  return hierarchies;
}

CgroupHierarchies::CgroupHierarchies() {
  for (const char* place : {kUsualMountPoint, "/sys/fs/cgroup/unified"}) {
    if (has_file_system(place, CGROUP2_SUPER_MAGIC)) v2_ = {0, place, open_folder(place)};
  }
  // A v1 hierarchy beside this one is there only for the sake of some old container.
  if (v2_.mount_point == kUsualMountPoint) return;
  for (const char* option : kV1Options) {
    const std::string place = v1_mount_point(option);
    if (const int number = v1_number_of(option); number != 0 && !place.empty()) {
      v1_ = {number, place, open_folder(place)};
      return;
    }
  }
}

const CgroupHierarchies::Hierarchy& CgroupHierarchies::hierarchy_of(std::uint64_t id) const {
  return (id & CGROUP_IS_V1) != 0 ? v1_ : v2_;
}

// A cgroup's id is its file handle.
std::string CgroupHierarchies::path_of(std::uint64_t id) const {
  if (id == kRootCgroupId) return "/";
  const auto& [number, mount_point, mount] = hierarchy_of(id);
  id &= ~CGROUP_IS_V1;
  alignas(file_handle) std::array<char, sizeof(file_handle) + sizeof id> space{};
  auto* handle = reinterpret_cast<file_handle*>(space.data());
  handle->handle_bytes = sizeof id;
  handle->handle_type = kKernfsHandle;
  std::memcpy(space.data() + sizeof(file_handle), &id, sizeof id);
  const UniqueFd folder(::open_by_handle_at(mount.get(), handle, O_PATH | O_CLOEXEC));
  if (!folder) return {};
  std::array<char, PATH_MAX> target{};
  const std::string link = fmt::format("/proc/self/fd/{}", folder.get());
  if (::readlink(link.c_str(), target.data(), target.size() - 1) < 0) return {};
  const std::string_view path = target.data();
  if (!path.starts_with(mount_point) || path.ends_with(" (deleted)")) return {};
  return path == mount_point ? "/" : std::string(path.substr(mount_point.size()));
}

std::string CgroupHierarchies::path_by_process(std::uint64_t id, std::uint32_t pid) const {
  const Hierarchy& hierarchy = hierarchy_of(id);
  if (!hierarchy.mount) return {};
  const std::string prefix = fmt::format("{}:", hierarchy.number);
  std::string path;
  for_each_line(fmt::format("/proc/{}/cgroup", pid), [&](std::string_view line) {
    if (line.starts_with(prefix)) path = line.substr(line.find(':', prefix.size()) + 1);
  });
  return has_inode(hierarchy.mount_point + path, id & ~CGROUP_IS_V1) ? path : "";
}

FeatureState CgroupHierarchies::feature() const {
  if (v2_.mount || v1_.mount) return {"cgroups", true};
  return {"cgroups", false, "no cgroup hierarchy that tells tasks apart is mounted",
          "mount -t cgroup2 cgroup2 /sys/fs/cgroup, and restart kheatd"};
}

void require_cgroups() {
  const FeatureState cgroups = CgroupHierarchies::of_this_host().feature();
  if (!cgroups.on) throw UsageError("cannot filter by --cgroup", cgroups.reason, cgroups.fix);
}

}  // namespace kheat
