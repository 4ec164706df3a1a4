#include "daemon/collect/naming/cgroup_names.h"

#include <unordered_map>

#include "common/time.h"
#include "daemon/kernel/cgroups.h"
#include "daemon/model/catalog.h"

namespace kheat {
namespace {

constexpr std::size_t kCgroupsPerGeneration = 4096;
// A failed look-up is tried again after this pause, since descriptors or memory may only have been
// short.
constexpr Nanos kPauseAfterUnknownCgroup = 5 * kSecond;

struct KnownCgroup {
  std::string path;
  MonoTime retry{};  // if the path is unknown
};

}  // namespace

struct CgroupNames::State {
  KnownCgroup look_up(std::uint64_t id, std::uint32_t pid) {
    std::string path = hierarchies.path_of(id);
    if (path.empty()) path = hierarchies.path_by_process(id, pid);
    if (!path.empty()) return {std::move(path)};
    ++unknown;
    return {std::string(kUnknownName), mono_now() + kPauseAfterUnknownCgroup};
  }

  const CgroupHierarchies& hierarchies = CgroupHierarchies::of_this_host();
  // A cache in two generations. When `recent` is full it replaces `older`, which drops the ids that
  // were not asked for meanwhile. The kernel never reuses an id, so no entry goes stale.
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
  if (cgroup.retry != MonoTime{} && mono_now() >= cgroup.retry) cgroup = state.look_up(id, pid);
  return cgroup.path;
}

void CgroupNames::report(Health& health) const {
  if (FeatureState cgroups = state_->hierarchies.feature(); !cgroups.on) {
    health.features.push_back(std::move(cgroups));
  }
  health.counters["cgroups.known"] = state_->recent.size() + state_->older.size();
  health.counters["cgroups.unknown"] = state_->unknown;
}

}  // namespace kheat
