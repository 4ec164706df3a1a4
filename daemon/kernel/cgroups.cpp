#include "daemon/kernel/cgroups.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <array>
#include <climits>
#include <cstring>

#include "common/error.h"
#include "daemon/base/files.h"

namespace kheat {
namespace {

constexpr std::uint64_t kRootCgroupId = 1;
constexpr int kKernfsHandle = 0xfe;

}  // namespace

CgroupHierarchy::CgroupHierarchy() {
  for (const char* place : {"/sys/fs/cgroup", "/sys/fs/cgroup/unified"}) {
    struct statfs status {};
    if (::statfs(place, &status) != 0 || status.f_type != CGROUP2_SUPER_MAGIC) continue;
    mount_point_ = place;
    mount_.reset(::open(place, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  }
}

// A cgroup's id is its file handle.
std::string CgroupHierarchy::path_of(std::uint64_t id) const {
  if (id == kRootCgroupId) return "/";
  alignas(file_handle) std::array<char, sizeof(file_handle) + sizeof id> space{};
  auto* handle = reinterpret_cast<file_handle*>(space.data());
  handle->handle_bytes = sizeof id;
  handle->handle_type = kKernfsHandle;
  std::memcpy(space.data() + sizeof(file_handle), &id, sizeof id);
  const UniqueFd folder(::open_by_handle_at(mount_.get(), handle, O_PATH | O_CLOEXEC));
  if (!folder) return {};
  std::array<char, PATH_MAX> target{};
  const std::string link = fmt::format("/proc/self/fd/{}", folder.get());
  if (::readlink(link.c_str(), target.data(), target.size() - 1) < 0) return {};
  const std::string_view path = target.data();
  if (!path.starts_with(mount_point_) || path.ends_with(" (deleted)")) return {};
  return path == mount_point_ ? "/" : std::string(path.substr(mount_point_.size()));
}

std::string CgroupHierarchy::path_by_process(std::uint64_t id, std::uint32_t pid) const {
  if (!mount_) return {};
  std::string path;
  for_each_line(fmt::format("/proc/{}/cgroup", pid), [&](std::string_view line) {
    if (line.starts_with("0::")) path = line.substr(3);
  });
  struct stat status {};
  const bool agrees = ::stat((mount_point_ + path).c_str(), &status) == 0 && status.st_ino == id;
  return agrees ? path : "";
}

FeatureState CgroupHierarchy::feature() const {
  if (!mount_point_.empty()) return {"cgroups", true};
  bool has_v1 = false;
  for_each_line("/proc/self/cgroup",
                [&](std::string_view line) { has_v1 |= !line.starts_with("0::"); });
  if (has_v1) {
    return {"cgroups", false, "only cgroup v1 is mounted, and kheat tells tasks apart by cgroup v2",
            "boot with systemd.unified_cgroup_hierarchy=1; until then use --comm or --pid"};
  }
  return {"cgroups", false, "no cgroup v2 hierarchy is mounted on /sys/fs/cgroup",
          "mount -t cgroup2 cgroup2 /sys/fs/cgroup, and restart kheatd"};
}

void require_cgroups() {
  const FeatureState cgroups = CgroupHierarchy().feature();
  if (!cgroups.on) throw UsageError("cannot filter by --cgroup", cgroups.reason, cgroups.fix);
}

}  // namespace kheat
