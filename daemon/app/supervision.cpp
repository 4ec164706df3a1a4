#include "daemon/app/supervision.h"

#include <sys/signalfd.h>
#include <sys/timerfd.h>
#include <systemd/sd-daemon.h>

#include <cerrno>
#include <csignal>

#include "common/error.h"
#include "daemon/server/event_loop.h"

namespace kheat {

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
  const auto timer =
      std::make_shared<UniqueFd>(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
  const Nanos period = static_cast<Nanos>(microseconds) * kMicrosecond / 4;
  const timespec interval{period / kSecond, period % kSecond};
  const itimerspec schedule{interval, interval};
  if (timerfd_settime(timer->get(), 0, &schedule, nullptr) != 0) {
    throw Error("cannot make a timer for the watchdog", errno_text(errno));
  }
  loop.watch(timer->get(),
             [timer, last_progress = std::move(last_progress), fed_for = MonoTime{}]() mutable {
               std::uint64_t ticks = 0;
               if (read(timer->get(), &ticks, sizeof ticks) <= 0) return;
               const MonoTime progress = last_progress();
               if (std::exchange(fed_for, progress) != progress) notify_systemd("WATCHDOG=1");
             });
}

}  // namespace kheat
