#include "daemon/app/supervision.h"

#include <fmt/format.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>
#include <systemd/sd-daemon.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <initializer_list>

#include "common/error.h"
#include "daemon/base/files.h"
#include "daemon/server/event_loop.h"

namespace kheat {
namespace {

// SIGURG is ignored by default, so it harms no process that has reused the asker's pid.
constexpr int kReloadAnswerSignal = SIGURG;
// Less than the 90 s that systemd allows, so that the journal gets the reason.
constexpr Nanos kPatienceWithReload = kMinute;

sigset_t signal_set(std::initializer_list<int> numbers) {
  sigset_t set;
  sigemptyset(&set);
  for (const int number : numbers) sigaddset(&set, number);
  return set;
}

}  // namespace

Signals::Signals() {
  const sigset_t set = signal_set({SIGTERM, SIGINT, SIGHUP});
  pthread_sigmask(SIG_BLOCK, &set, nullptr);
  descriptor_.reset(signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!descriptor_) throw Error("cannot watch for signals", errno_text(errno));
}

void Signals::watch(EventLoop& loop, std::function<Reload()> reload) const {
  loop.watch(descriptor_.get(), [&loop, fd = descriptor_.get(), reload = std::move(reload)] {
    signalfd_siginfo info{};
    while (read(fd, &info, sizeof info) > 0) {
      if (info.ssi_signo != SIGHUP) return loop.stop();
      const sigval outcome{.sival_int = static_cast<int>(reload())};
      if (info.ssi_code == SI_QUEUE && info.ssi_pid != 0) {
        sigqueue(static_cast<pid_t>(info.ssi_pid), kReloadAnswerSignal, outcome);
      }
    }
  });
}

void Signals::interruptible(const std::function<void()>& work) {
  const sigset_t set = signal_set({SIGTERM, SIGINT});
  pthread_sigmask(SIG_UNBLOCK, &set, nullptr);
  work();
  pthread_sigmask(SIG_BLOCK, &set, nullptr);
}

Reload request_reload(pid_t daemon) {
  const sigset_t answers = signal_set({kReloadAnswerSignal});
  pthread_sigmask(SIG_BLOCK, &answers, nullptr);
  const std::string what = fmt::format("cannot reload process {}", daemon);
  // It asks again, since a SIGHUP is dropped while another is pending.
  for (const MonoTime deadline = mono_now() + kPatienceWithReload; mono_now() < deadline;) {
    if (sigqueue(daemon, SIGHUP, {}) != 0) {
      throw Error(what, errno_text(errno), "give the id of a running kheatd, as its user or root");
    }
    const timespec pause{.tv_sec = 5};
    siginfo_t answer{};
    if (sigtimedwait(&answers, &answer, &pause) > 0 && answer.si_pid == daemon) {
      return static_cast<Reload>(answer.si_value.sival_int);
    }
  }
  throw Error(what, fmt::format("it said nothing for {}", format_duration(kPatienceWithReload)),
              "check it with kheat status, or run: systemctl restart kheatd");
}

bool restart_would_make_folder_of(const std::string& path) {
  const char* folder = std::getenv("RUNTIME_DIRECTORY");
  return folder != nullptr && path.substr(0, path.rfind('/')) == folder && !path_exists(folder);
}

void notify_systemd(const std::string& state) { sd_notify(0, state.c_str()); }

void feed_watchdog(EventLoop& loop, std::function<MonoTime()> last_progress) {
  std::uint64_t microseconds = 0;
  if (sd_watchdog_enabled(0, &microseconds) <= 0) return;
  const auto timer =
      std::make_shared<UniqueFd>(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
  const Nanos period = static_cast<std::int64_t>(microseconds) * kMicrosecond / 4;
  const timespec interval{period / kSecond, (period % kSecond).count()};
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
