#include "daemon/kernel/perf/perf_calls.h"

#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

namespace kheat {

int PerfCalls::open(const perf_event_attr& attributes, unsigned cpu) {
  perf_event_attr sized = attributes;
  sized.size = sizeof(sized);
  const long fd = ::syscall(SYS_perf_event_open, &sized, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
  return fd < 0 ? -errno : static_cast<int>(fd);
}

int PerfCalls::start(int event, int program) {
  const bool started = ::ioctl(event, PERF_EVENT_IOC_SET_BPF, program) == 0 &&
                       ::ioctl(event, PERF_EVENT_IOC_ENABLE, 0) == 0;
  return started ? 0 : -errno;
}

std::optional<PerfCount> PerfCalls::read(int event) {
  PerfCount count;
  if (::read(event, &count, sizeof(count)) != sizeof(count)) return std::nullopt;
  return count;
}

MonoTime PerfCalls::now() { return mono_now(); }

}  // namespace kheat
