#include "daemon/service/status/own_cost.h"

#include <fmt/format.h>
#include <sys/resource.h>
#include <unistd.h>

#include <ctime>

#include "common/text.h"
#include "common/time.h"
#include "daemon/base/files.h"

namespace kheat {
namespace {

double cpu_seconds_of_process(pid_t pid) {
  clockid_t clock{};
  return clock_getcpuclockid(pid, &clock) == 0 ? to_seconds(read_clock(clock)) : 0;
}

// Files are parsed in short-lived children of the helper.
double cpu_seconds_reaped_by(pid_t pid) {
  // cutime and cstime, counted from the field after the name.
  constexpr std::size_t kUserField = 13;
  const std::string stat = read_file(fmt::format("/proc/{}/stat", pid)).value_or("");
  const auto fields = split_words(std::string_view(stat).substr(stat.rfind(')') + 1));
  if (fields.size() < kUserField + 2) return 0;
  const auto ticks = [&](std::size_t at) { return parse_integer<long>(fields[at]).value_or(0); };
  return static_cast<double>(ticks(kUserField) + ticks(kUserField + 1)) /
         static_cast<double>(sysconf(_SC_CLK_TCK));
}

double cpu_seconds_of_children(const std::vector<pid_t>& living) {
  rusage reaped{};
  getrusage(RUSAGE_CHILDREN, &reaped);
  double seconds = to_seconds((reaped.ru_utime.tv_sec + reaped.ru_stime.tv_sec) * kSecond +
                              (reaped.ru_utime.tv_usec + reaped.ru_stime.tv_usec) * kMicrosecond);
  for (const pid_t child : living) {
    seconds += cpu_seconds_of_process(child) + cpu_seconds_reaped_by(child);
  }
  return seconds;
}

std::vector<pid_t> living_children() {
  std::vector<pid_t> children;
  for (const std::string& task : list_directory("/proc/self/task")) {
    const std::string pids = read_file("/proc/self/task/" + task + "/children").value_or("");
    for (const std::string_view word : split_words(pids)) {
      if (const auto pid = parse_integer<pid_t>(word)) children.push_back(*pid);
    }
  }
  return children;
}

// From a line such as "VmRSS:  1234 kB".
std::uint64_t memory_field(const std::string& status, std::string_view label) {
  const std::size_t at = status.find(fmt::format("\n{}:", label));
  if (at == std::string::npos) return 0;
  const auto words = split_words(std::string_view(status).substr(at, 64));
  return words.size() < 2 ? 0 : parse_integer<std::uint64_t>(words[1]).value_or(0) * 1024;
}

}  // namespace

double own_cpu_seconds() {
  return cpu_seconds_of_process(0) + cpu_seconds_of_children(living_children());
}

v1::OwnCost measure_own_cost() {
  const std::vector<pid_t> children = living_children();
  const double child_seconds = cpu_seconds_of_children(children);
  std::uint64_t child_bytes = 0;
  for (const pid_t child : children) {
    // Pages of code are left out: most are of libraries that the daemon's figure already counts.
    const std::string status = read_file(fmt::format("/proc/{}/status", child)).value_or("");
    child_bytes += memory_field(status, "RssAnon") + memory_field(status, "RssShmem");
  }
  const std::string status = read_file("/proc/self/status").value_or("");
  v1::OwnCost cost;
  cost.set_cpu_seconds(cpu_seconds_of_process(0) + child_seconds);
  cost.set_resident_bytes(memory_field(status, "VmRSS") + child_bytes);
  cost.set_child_cpu_seconds(child_seconds);
  cost.set_child_resident_bytes(child_bytes);
  cost.set_peak_resident_bytes(memory_field(status, "VmHWM"));
  return cost;
}

}  // namespace kheat
