#include "daemon/collect/naming/cgroup_names.h"

#include <unordered_map>

#include "daemon/base/backoff.h"
#include "daemon/collect/naming/container_finder.h"
#include "daemon/kernel/cgroups.h"
#include "daemon/model/catalog.h"
#include "daemon/model/cgroup_paths.h"

namespace kheat {
namespace {

constexpr std::size_t kCgroupsPerGeneration = 4096;
// A failed look-up is tried again after this pause, since descriptors or memory may only have been
// short.
constexpr Nanos kPauseAfterUnknownCgroup = 5 * kSecond;
// A runtime may write a container's name a moment after it has started the container.
constexpr Backoff::Pace kContainerPace{500 * kMillisecond, 10 * kMinute};
constexpr Nanos kSlowContainerFiles = 500 * kMillisecond;
constexpr Nanos kHungContainerFiles = 10 * kSecond;

struct KnownCgroup {
  CgroupNames::Names names;
  MonoTime retry{};  // if the path is unknown
  bool lacks_container = false;
  bool lacks_pod = false;
  Backoff asking;
};

}  // namespace

struct CgroupNames::State {
  KnownCgroup look_up(std::uint64_t id, std::uint32_t pid) {
    std::string path = hierarchies.path_of(id);
    if (path.empty()) path = hierarchies.path_by_process(id, pid);
    if (path.empty()) {
      ++unknown;
      return {{std::string(kUnknownName)}, mono_now() + kPauseAfterUnknownCgroup};
    }
    const ContainerPlace place = place_of_cgroup(path);
    return {.names = {path, place.container, place.pod},
            .lacks_container = may_have_container_name(path),
            .lacks_pod = !place.pod_id.empty()};
  }

  KnownCgroup& known(std::uint64_t id, std::uint32_t pid) {
    auto found = recent.find(id);
    if (found == recent.end()) {
      auto earlier = older.extract(id);
      if (recent.size() == kCgroupsPerGeneration) older = std::exchange(recent, {});
      found = earlier ? recent.insert(std::move(earlier)).position
                      : recent.emplace(id, look_up(id, pid)).first;
    }
    KnownCgroup& cgroup = found->second;
    if (cgroup.retry != MonoTime{} && mono_now() >= cgroup.retry) cgroup = look_up(id, pid);
    return cgroup;
  }

  const CgroupHierarchies& hierarchies = CgroupHierarchies::of_this_host();
  // A cache in two generations. When `recent` is full it replaces `older`, which drops the ids that
  // were not asked for meanwhile. The kernel never reuses an id, so no entry goes stale.
  std::unordered_map<std::uint64_t, KnownCgroup> recent, older;
  std::uint64_t last_prepared = 0;
  ContainerFinder finder{[](const std::string& cgroup, std::uint32_t pid) {
    return find_container_name("", cgroup, pid);
  }};
  std::uint64_t unknown = 0;
  std::uint64_t named = 0;
  std::uint64_t turned_away = 0;
};

CgroupNames::CgroupNames() : state_(std::make_unique<State>()) {}
CgroupNames::~CgroupNames() = default;

void CgroupNames::prepare(std::uint64_t id, std::uint32_t pid, MonoTime now) {
  State& state = *state_;
  // Neighbouring rows are often of one cgroup.
  if (id == 0 || id == std::exchange(state.last_prepared, id)) return;
  KnownCgroup& cgroup = state.known(id, pid);
  if (!(cgroup.lacks_container || cgroup.lacks_pod) || !cgroup.asking.allows(now)) return;
  cgroup.asking.fail(now, kContainerPace);
  if (!state.finder.ask(id, cgroup.names.path, pid, now)) ++state.turned_away;
}

bool CgroupNames::ready(MonoTime now) const {
  const std::optional<MonoTime> since = state_->finder.busy_since();
  return !since || now - *since >= kSlowContainerFiles;
}

void CgroupNames::take_answers() {
  State& state = *state_;
  state.last_prepared = 0;
  for (auto& [id, name] : state.finder.take_answers()) {
    KnownCgroup& cgroup = state.known(id, 0);
    if (!name.container.empty() && std::exchange(cgroup.lacks_container, false)) {
      cgroup.names.container = std::move(name.container);
      ++state.named;
    }
    if (!name.pod.empty()) {
      cgroup.names.pod = std::move(name.pod);
      cgroup.lacks_pod = false;
    }
  }
}

const CgroupNames::Names& CgroupNames::names(std::uint64_t id, std::uint32_t pid) {
  static const Names unknown{std::string(kUnknownName)};
  return id != 0 ? state_->known(id, pid).names : unknown;
}

void CgroupNames::report(Health& health) const {
  const State& state = *state_;
  if (FeatureState cgroups = state.hierarchies.feature(); !cgroups.on) {
    health.features.push_back(std::move(cgroups));
  }
  if (const auto since = state.finder.busy_since();
      since && mono_now() - *since >= kHungContainerFiles) {
    health.features.push_back(
        {"container_names", false, "reading a runtime's files hangs, so new containers show ids",
         "check the file systems of /var/lib/docker, /var/lib/containers and /var/log"});
  }
  health.counters["cgroups.known"] = state.recent.size() + state.older.size();
  health.counters["cgroups.unknown"] = state.unknown;
  health.counters["containers.named"] = state.named;
  health.counters["containers.turned_away"] = state.turned_away;
}

}  // namespace kheat
