#include "daemon/app/supervision.h"

#include <sys/signalfd.h>
#include <systemd/sd-daemon.h>

#include <cerrno>
#include <csignal>

#include "common/error.h"
#include "daemon/server/event_loop.h"

namespace kheat {
namespace {

void feed_while_progressing(EventLoop& loop, Nanos period, MonoTime fed_for,
                            const std::function<MonoTime()>& last_progress) {
  loop.after(period, [&loop, period, fed_for, last_progress] {
    const MonoTime progress = last_progress();
    if (progress != fed_for) notify_systemd("WATCHDOG=1");
    feed_while_progressing(loop, period, progress, last_progress);
  });
}

}  // namespace

Signals::Signals() {
  sigset_t set;
  sigemptyset(&set);
  for (const int number : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&set, number);
  pthread_sigmask(SIG_BLOCK, &set, nullptr);
  descriptor_.reset(signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!descriptor_) throw Error("cannot watch for signals", errno_text(errno));
}

void Signals::watch(EventLoop& loop, std::function<void(int)> handle) const {
  loop.watch(descriptor_.get(), [fd = descriptor_.get(), handle = std::move(handle)] {
    signalfd_siginfo info{};
    while (read(fd, &info, sizeof info) > 0) handle(static_cast<int>(info.ssi_signo));
  });
}

void notify_systemd(const std::string& state) { sd_notify(0, state.c_str()); }

void feed_watchdog(EventLoop& loop, std::function<MonoTime()> last_progress) {
  std::uint64_t microseconds = 0;
  if (sd_watchdog_enabled(0, &microseconds) <= 0) return;
  feed_while_progressing(loop, static_cast<Nanos>(microseconds) * kMicrosecond / 4, 0,
                         std::move(last_progress));
}

}  // namespace kheat
