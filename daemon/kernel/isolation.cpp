#include "daemon/kernel/isolation.h"

#include <fmt/format.h>
#include <sched.h>
#include <sys/stat.h>

#include <array>

#include "common/text.h"
#include "daemon/base/files.h"

namespace kheat {

std::vector<unsigned> isolated_cpus(const std::string& root) {
  const std::string list = read_file(root + "/sys/devices/system/cpu/nohz_full").value_or("");
  // That is how some kernels print the mask that they never allocated.
  return trim(list) == "(null)" ? std::vector<unsigned>() : parse_cpu_list(list);
}

void keep_off_cpus(const std::vector<unsigned>& cpus) {
  if (cpus.empty()) return;
  // Room for 8,192 CPUs, the most that a kernel can be built for.
  std::array<cpu_set_t, 8> allowed{};
  const auto allow_the_rest = [&] {
    for (const unsigned cpu : cpus) CPU_CLR_S(cpu, sizeof(allowed), allowed.data());
    return ::sched_setaffinity(0, sizeof(allowed), allowed.data()) == 0;
  };
  if (::sched_getaffinity(0, sizeof(allowed), allowed.data()) == 0 && allow_the_rest()) return;
  for (std::size_t cpu = 0; cpu < allowed.size() * CPU_SETSIZE; ++cpu) {
    CPU_SET_S(cpu, sizeof(allowed), allowed.data());
  }
  allow_the_rest();
}

// The kernel removes this folder when the CPU goes, and sysfs gives the next one a new inode.
std::uint64_t incarnation_of_cpu(const std::string& root, unsigned cpu) {
  const std::string folder = fmt::format("{}/sys/devices/system/cpu/cpu{}/topology", root, cpu);
  struct stat status {};
  return ::stat(folder.c_str(), &status) == 0 ? status.st_ino : 0;
}

void add_cpus_of_process(const std::string& root, std::uint32_t pid, std::set<unsigned>& cpus) {
  // Counted from the state, which follows the name. A name may hold spaces and brackets.
  constexpr std::size_t kProcessorField = 36;
  const std::string tasks = fmt::format("{}/proc/{}/task/", root, pid);
  for (const std::string& tid : list_directory(tasks)) {
    const std::string stat = read_file(tasks + tid + "/stat").value_or("");
    const auto fields = split_words(std::string_view(stat).substr(stat.rfind(')') + 1));
    if (fields.size() <= kProcessorField || fields[0] == "Z") continue;
    if (const auto cpu = parse_integer<unsigned>(fields[kProcessorField])) cpus.insert(*cpu);
  }
}

}  // namespace kheat
