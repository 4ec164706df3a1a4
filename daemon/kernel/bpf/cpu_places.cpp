#include "daemon/kernel/bpf/cpu_places.h"

#include <bpf/libbpf.h>

#include <algorithm>
#include <string_view>

#include "common/error.h"
#include "daemon/kernel/bpf/bpf_maps.h"
#include "daemon/kernel/cpus.h"

namespace kheat {
namespace {

constexpr const char* kPlacesMap = "places";
constexpr std::string_view kCpuArrayPrefix = "cpu_";

}  // namespace

CpuPlaces CpuPlaces::of_online_cpus() {
  std::vector<unsigned> online = online_cpus("");
  if (online.empty()) throw Error("cannot list the online CPUs", {}, "mount sysfs on /sys");
  return {std::move(online), possible_cpu_count("")};
}

CpuPlaces CpuPlaces::after(const std::vector<unsigned>& placed, unsigned cpu, unsigned possible) {
  std::vector<unsigned> cpus{cpu};
  for (unsigned next = cpu + 1; next < possible && cpus.size() < placed.size(); ++next) {
    if (std::ranges::find(placed, next) == placed.end()) cpus.push_back(next);
  }
  return {std::move(cpus), possible};
}

std::optional<std::uint32_t> CpuPlaces::place_of(unsigned cpu) const {
  const auto found = std::lower_bound(cpus_.begin(), cpus_.end(), cpu);
  if (found == cpus_.end() || *found != cpu) return std::nullopt;
  return static_cast<std::uint32_t>(found - cpus_.begin());
}

void CpuPlaces::size_maps(bpf_object* object, bool for_others) const {
  const BpfMaps maps(object);
  maps.resize(kPlacesMap, possible_);
  bpf_map* map = nullptr;
  bpf_object__for_each_map(map, object) {
    if (!std::string_view(bpf_map__name(map)).starts_with(kCpuArrayPrefix)) continue;
    maps.resize(bpf_map__name(map), bpf_map__max_entries(map) * (size() + (for_others ? 1 : 0)));
  }
}

void CpuPlaces::publish(bpf_object* object) const {
  const MappedArray places(BpfMaps(object).fd(kPlacesMap), possible_ * sizeof(std::uint64_t));
  for (unsigned cpu = 0; cpu < possible_; ++cpu) {
    places.as<std::uint64_t>()[cpu] = place_of(cpu).value_or(size());
  }
}

bool is_by_place(const char* map_name) {
  const std::string_view name = map_name;
  return name == kPlacesMap || name.starts_with(kCpuArrayPrefix);
}

}  // namespace kheat
