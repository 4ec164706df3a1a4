#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "common/time.h"

// What /sys and /proc say about CPUs. `root` is put before each path.
namespace kheat {

inline constexpr const char* kOnlineCpusPath = "/sys/devices/system/cpu/online";

// Empty if the list cannot be read just now.
std::vector<unsigned> online_cpus(const std::string& root);

// One more than the highest CPU that can ever come online.
unsigned possible_cpu_count(const std::string& root);

// On a hybrid processor, the perf type of the PMU that serves a CPU. 0 where all CPUs are alike.
std::uint32_t hybrid_pmu_of(const std::string& root, unsigned cpu);

// Since boot.
struct CpuTimes {
  Nanos resting{};  // idle or waiting for I/O
  Nanos steal{};
};

// The per-CPU lines of /proc/stat.
std::map<unsigned, CpuTimes> parse_cpu_times(std::string_view stat);

}  // namespace kheat
