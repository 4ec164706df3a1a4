#include "daemon/kernel/cpus.h"

#include <algorithm>

#include "common/error.h"
#include "common/text.h"
#include "daemon/arch/arch.h"
#include "daemon/base/files.h"

namespace kheat {
namespace {

// /proc/stat counts in USER_HZ, which is 100 on every architecture that matters.
constexpr Nanos kStatTick = 10 * kMillisecond;

std::vector<unsigned> read_cpu_list(const std::string& path) {
  return parse_cpu_list(read_file(path).value_or(""));
}

}  // namespace

std::vector<unsigned> online_cpus(const std::string& root) {
  return read_cpu_list(root + kOnlineCpusPath);
}

unsigned possible_cpu_count(const std::string& root) {
  const std::vector<unsigned> cpus = read_cpu_list(root + "/sys/devices/system/cpu/possible");
  if (cpus.empty()) {
    throw Error("cannot list the CPUs", "/sys/devices/system/cpu/possible is missing or empty",
                "mount sysfs on /sys");
  }
  return cpus.back() + 1;
}

std::uint32_t hybrid_pmu_of(const std::string& root, unsigned cpu) {
  if (arch::kHybridPmuPrefix.empty()) return 0;
  const std::string devices = root + "/sys/bus/event_source/devices/";
  for (const std::string& name : list_directory(devices)) {
    if (!name.starts_with(arch::kHybridPmuPrefix)) continue;
    const std::vector<unsigned> served = read_cpu_list(devices + name + "/cpus");
    if (std::binary_search(served.begin(), served.end(), cpu)) {
      return static_cast<std::uint32_t>(read_number(devices + name + "/type").value_or(0));
    }
  }
  return 0;
}

std::map<unsigned, CpuTimes> parse_cpu_times(std::string_view stat) {
  constexpr std::size_t kIdle = 4;
  constexpr std::size_t kIoWait = 5;
  constexpr std::size_t kSteal = 8;
  std::map<unsigned, CpuTimes> times;
  // The lines of interrupts that follow are far longer.
  for (const std::string_view line : split(stat.substr(0, stat.find("\nintr")), '\n')) {
    if (!line.starts_with("cpu")) break;
    const auto words = split_words(line);
    const auto cpu = parse_integer<unsigned>(words[0].substr(3));
    if (!cpu || words.size() <= kSteal) continue;
    const auto field = [&](std::size_t index) {
      return parse_integer<std::int64_t>(words[index]).value_or(0) * kStatTick;
    };
    times[*cpu] = {field(kIdle) + field(kIoWait), field(kSteal)};
  }
  return times;
}

}  // namespace kheat
