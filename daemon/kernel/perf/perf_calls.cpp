#include "daemon/kernel/perf/perf_calls.h"

#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "common/unique_fd.h"

namespace kheat {
namespace {

int open_event(perf_event_attr attributes, pid_t thread, int cpu) {
  attributes.size = sizeof(attributes);
  const long fd =
      ::syscall(SYS_perf_event_open, &attributes, thread, cpu, -1, PERF_FLAG_FD_CLOEXEC);
  return fd < 0 ? -errno : static_cast<int>(fd);
}

}  // namespace

int PerfCalls::open(const perf_event_attr& attributes, unsigned cpu) {
  return open_event(attributes, -1, static_cast<int>(cpu));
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

void PerfCalls::restart(int event, std::uint64_t period) {
  ::ioctl(event, PERF_EVENT_IOC_PERIOD, &period);
}

PerfCount PerfCalls::count_while_spinning(const perf_event_attr& attributes, Nanos time) {
  perf_event_attr enabled = attributes;
  enabled.disabled = 0;
  const UniqueFd event(open_event(enabled, 0, -1));
  // Starting a counter takes time in which it does not count, and much of it in a virtual machine.
  const std::optional<PerfCount> first = read(event.get());
  if (!first) return {};
  for (const MonoTime end = now() + time; now() < end;) {
  }
  const PerfCount last = read(event.get()).value_or(*first);
  return {last.value - first->value, last.enabled - first->enabled, last.running - first->running};
}

MonoTime PerfCalls::now() { return mono_now(); }

}  // namespace kheat
