#include "daemon/collect/cgroup_names.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <array>
#include <climits>
#include <cstring>
#include <unordered_map>

#include "common/time.h"
#include "common/unique_fd.h"
#include "daemon/base/files.h"
#include "daemon/model/catalog.h"

namespace kheat {
namespace {

constexpr std::size_t kCgroupsPerGeneration = 4096;
constexpr std::uint64_t kRootCgroupId = 1;
constexpr int kKernfsHandle = 0xfe;
// A look-up also fails while descriptors or memory are short.
constexpr Nanos kPauseAfterUnknownCgroup = 5 * kSecond;

struct KnownCgroup {
  std::string path;
  MonoTime retry = 0;  // if the path is unknown
};

}  // namespace

struct CgroupNames::State {
  State() {
    for (const char* place : {"/sys/fs/cgroup", "/sys/fs/cgroup/unified"}) {
      struct statfs status {};
      if (::statfs(place, &status) != 0 || status.f_type != CGROUP2_SUPER_MAGIC) continue;
      mount_point = place;
      mount.reset(::open(place, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    }
  }

  // A cgroup's id is its file handle, which works after its processes have gone.
  std::string by_handle(std::uint64_t id) const {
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

  // For a daemon that may not open handles. The process may have moved, so the id must agree.
  std::string by_process(std::uint64_t id, std::uint32_t pid) const {
    std::string path;
    for_each_line(fmt::format("/proc/{}/cgroup", pid), [&](std::string_view line) {
      if (line.starts_with("0::")) path = line.substr(3);
    });
    struct stat status {};
    const bool agrees = ::stat((mount_point + path).c_str(), &status) == 0 && status.st_ino == id;
    return agrees ? path : "";
  }

  KnownCgroup look_up(std::uint64_t id, std::uint32_t pid) {
    if (id == kRootCgroupId) return {"/"};
    std::string path = mount ? by_handle(id) : "";
    if (path.empty() && mount) path = by_process(id, pid);
    if (!path.empty()) return {std::move(path)};
    ++unknown;
    return {std::string(kUnknownName), mono_now() + kPauseAfterUnknownCgroup};
  }

  std::string mount_point;
  UniqueFd mount;
  // Ids are not reused. Those that a whole generation has not asked for are forgotten.
  std::unordered_map<std::uint64_t, KnownCgroup> recent, older;
  std::uint64_t unknown = 0;
};

CgroupNames::CgroupNames() : state_(std::make_unique<State>()) {}
CgroupNames::~CgroupNames() = default;

const std::string& CgroupNames::path(std::uint64_t id, std::uint32_t pid) {
  State& state = *state_;
  auto known = state.recent.find(id);
  if (known == state.recent.end()) {
    auto earlier = state.older.extract(id);
    if (state.recent.size() == kCgroupsPerGeneration) state.older = std::exchange(state.recent, {});
    known = earlier ? state.recent.insert(std::move(earlier)).position
                    : state.recent.emplace(id, state.look_up(id, pid)).first;
  }
  KnownCgroup& cgroup = known->second;
  if (cgroup.retry != 0 && mono_now() >= cgroup.retry) cgroup = state.look_up(id, pid);
  return cgroup.path;
}

void CgroupNames::report(Health& health) const {
  health.counters["cgroups.known"] = state_->recent.size() + state_->older.size();
  health.counters["cgroups.unknown"] = state_->unknown;
}

}  // namespace kheat
