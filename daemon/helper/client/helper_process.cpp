#include "daemon/helper/client/helper_process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <csignal>
#include <tuple>

#include "common/error.h"
#include "daemon/base/log.h"
#include "daemon/process/own_programs.h"
#include "daemon/process/spawn.h"

namespace kheat::user {
namespace {

constexpr std::size_t kMostWaitingRequests = 2048;
// Each job holds two descriptors while it waits.
constexpr std::ptrdiff_t kMostWaitingJobs = 128;
constexpr std::ptrdiff_t kMostWaitingFetches = 32;
constexpr int kMostSentRequests = 16;
// Two jobs run at once. A slow job may be waiting for a file system, so it stops counting towards
// those two.
constexpr int kMostQuickJobs = 2;
constexpr int kMostJobs = 8;
constexpr Nanos kSlowJob = 500 * kMillisecond;

constexpr Nanos kAnswerTime = 2 * kSecond;
constexpr Nanos kStartTime = 20 * kSecond;
// The helper's own limits are shorter. This is for a job that cannot be killed.
constexpr Nanos kLongestJob = 6 * kMinute;
constexpr Nanos kRestartPause = kSecond;
// One file that hangs costs a helper now and then. This many short-lived helpers in a row are
// reported as a problem.
constexpr unsigned kShortLivesOfAFault = 3;
constexpr Nanos kShortLife = kMinute;
constexpr Nanos kTick = 100 * kMillisecond;
constexpr Nanos kTickWhileFetching = 10 * kSecond;

void watch_readable(int epoll, int fd) {
  epoll_event event{.events = EPOLLIN};
  if (::epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) != 0) {
    throw Error("cannot watch the child process", errno_text(errno));
  }
}

}  // namespace

HelperProcess::HelperProcess()
    : epoll_(::epoll_create1(EPOLL_CLOEXEC)),
      timer_(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)) {
  watch_readable(epoll_.get(), timer_.get());
  try {
    descriptor_of(OwnProgram::helper);
    start(mono_now());
  } catch (const Error& error) {
    missing_ = {fmt::format("kheatd {} ({})", error.what(), error.cause()), error.fix()};
  }
}

HelperProcess::~HelperProcess() {
  stop();
  // A helper that a file system holds in the kernel is left to init.
  for (int tries = 0; tries < 100 && !dying_.empty(); ++tries) {
    ::usleep(1000);
    std::erase_if(dying_, [](pid_t pid) { return ::waitpid(pid, nullptr, WNOHANG) != 0; });
  }
}

void HelperProcess::start(MonoTime now) {
  started_ = now;
  try {
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
      throw Error("cannot make its socket", errno_text(errno));
    }
    socket_.reset(ends[0]);
    const UniqueFd theirs(ends[1]);
    ::fcntl(socket_.get(), F_SETFL, O_NONBLOCK);
    watch_readable(epoll_.get(), socket_.get());
    pid_ = spawn_with_socket(OwnProgram::helper, theirs.get());
  } catch (const Error& error) {
    failure_ = fmt::format("{}: {}", error.what(), error.cause());
    stop();
  }
}

void HelperProcess::stop() {
  if (pid_ != 0) {
    ::kill(-pid_, SIGKILL);
    dying_.push_back(std::exchange(pid_, 0));
  }
  ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, socket_.get(), nullptr);
  socket_.reset();
  running_ = false;
}

// The helper answers quick requests in order, so the oldest is the one to blame, and the others are
// sent again. Jobs cannot be sent again: their descriptors have gone with the helper.
void HelperProcess::replace(MonoTime now, const char* reason, bool hung) {
  log::warning("replacing the child that reads users' files: {}", reason);
  if (!running_) failure_ = reason;
  ++replaced_;
  short_lives_ = now - started_ < kShortLife ? short_lives_ + 1 : 0;
  if (short_lives_ >= kShortLivesOfAFault) {
    keeps_failing_.note(fmt::format("The child that reads users' files is replaced again and again "
                                    "({}), so user code lacks names. Look for a file system that "
                                    "hangs, or for what kills kheatd-files.",
                                    reason),
                        now);
  }
  stop();
  std::list<Task> lost = std::exchange(sent_, {});
  const auto again = waiting_.begin();
  bool blamed = false;
  while (!lost.empty()) {
    Task& task = lost.front();
    const bool is_job = runs_apart(task.request.body);
    if (is_job || !blamed) {
      task.done(Failed{.reason = reason, .hung = hung && !is_job, .interrupted = is_job}, {});
      blamed = blamed || !is_job;
      lost.pop_front();
    } else {
      waiting_.splice(again, lost, lost.begin());
    }
  }
  if (now - started_ >= kRestartPause) start(now);
}

bool HelperProcess::ask(Request request, Descriptors descriptors, Done done) {
  // Without a parser, a process's mappings still say which file each frame is in.
  if (!can_parse_ && !std::holds_alternative<ReadMaps>(request)) return false;
  const auto is_alike = [&](const Task& task) {
    return runs_apart(task.request.body) &&
           needs_network(task.request.body) == needs_network(request);
  };
  const auto most_jobs = needs_network(request) ? kMostWaitingFetches : kMostWaitingJobs;
  if (missing_ || waiting_.size() >= kMostWaitingRequests ||
      (runs_apart(request) &&
       std::count_if(waiting_.begin(), waiting_.end(), is_alike) >= most_jobs)) {
    ++refused_;
    return false;
  }
  const MonoTime now = mono_now();
  waiting_.push_back(
      {{++last_id_, std::move(request)}, std::move(descriptors), std::move(done), now});
  if (may_send(waiting_.back().request.body, now)) send_waiting(now);
  set_timer();
  return true;
}

bool HelperProcess::may_send(const Request& request, MonoTime now) const {
  int plain = 0;
  int fetching = 0;
  int jobs = 0;
  int quick_jobs = 0;
  for (const Task& task : sent_) {
    if (!runs_apart(task.request.body)) {
      ++plain;
    } else if (needs_network(task.request.body)) {
      ++fetching;
    } else {
      ++jobs;
      if (now - task.sent < kSlowJob) ++quick_jobs;
    }
  }
  if (!runs_apart(request)) return plain < kMostSentRequests;
  return needs_network(request) ? fetching == 0 : jobs < kMostJobs && quick_jobs < kMostQuickJobs;
}

void HelperProcess::send_waiting(MonoTime now) {
  for (auto next = waiting_.begin(); running_ && next != waiting_.end();) {
    const auto task = next++;
    if (!may_send(task->request.body, now)) {
      if (runs_apart(task->request.body)) continue;
      return;
    }
    if (!send_packet(socket_.get(), encode(task->request), task->descriptors)) return;
    task->descriptors.clear();
    task->sent = now;
    sent_.splice(sent_.end(), waiting_, task);
  }
}

void HelperProcess::receive(MonoTime now) {
  // A bounded batch, so that a long conversation leaves the caller time for its other work.
  for (int left = 4 * kMostSentRequests; left > 0 && socket_; --left) {
    auto packet = receive_packet(socket_.get());
    if (!packet) return;
    auto reply = decode_reply(packet->bytes);
    if (!reply) return replace(now, "it ended", false);
    if (const auto* started = std::get_if<Started>(&reply->body)) {
      running_ = true;
      can_parse_ = started->can_parse;
      failure_.clear();
    }
    const auto task = std::find_if(sent_.begin(), sent_.end(),
                                   [&](const Task& t) { return t.request.id == reply->id; });
    if (task == sent_.end()) continue;
    if (!runs_apart(task->request.body)) last_answer_ = now;
    const Done done = std::move(task->done);
    sent_.erase(task);
    done(std::move(reply->body), std::move(packet->descriptors));
  }
}

bool HelperProcess::is_hung(MonoTime now) const {
  if (!running_) return pid_ != 0 && now - started_ > kStartTime;
  return std::any_of(sent_.begin(), sent_.end(), [&](const Task& task) {
    if (runs_apart(task.request.body)) return now - task.sent > kLongestJob;
    return now - std::max(task.sent, last_answer_) > kAnswerTime;
  });
}

void HelperProcess::work(MonoTime now) {
  std::uint64_t ticks = 0;
  if (tick_ != 0ns) std::ignore = ::read(timer_.get(), &ticks, sizeof ticks);
  receive(now);
  if (is_hung(now)) replace(now, "it did not answer in time", true);
  if (pid_ == 0 && !missing_ && now - started_ >= kRestartPause) start(now);
  send_waiting(now);
  std::erase_if(dying_, [](pid_t pid) { return ::waitpid(pid, nullptr, WNOHANG) != 0; });
  set_timer();
}

std::size_t HelperProcess::fetches() const {
  const auto is_fetch = [](const Task& task) { return needs_network(task.request.body); };
  return std::count_if(waiting_.begin(), waiting_.end(), is_fetch) +
         std::count_if(sent_.begin(), sent_.end(), is_fetch);
}

// The timer ticks only while something is awaited, so an idle daemon stays asleep.
void HelperProcess::set_timer() {
  const std::size_t pending = waiting_.size() + sent_.size();
  Nanos tick = pending > 0 || !dying_.empty() ? kTick : 0ns;
  // A server may keep a fetch waiting for minutes.
  if (pending > 0 && pending <= kMostWaitingFetches + 1 && running_ && dying_.empty() &&
      fetches() == pending) {
    tick = kTickWhileFetching;
  }
  if (tick == tick_) return;
  tick_ = tick;
  const timespec period{tick / kSecond, (tick % kSecond).count()};
  const itimerspec setting{period, period};
  ::timerfd_settime(timer_.get(), 0, &setting, nullptr);
}

bool HelperProcess::busy(MonoTime now) const {
  const auto is_due = [&](const Task& task) {
    return now - task.asked < kSlowJob && !needs_network(task.request.body);
  };
  return std::any_of(sent_.begin(), sent_.end(), is_due) ||
         std::any_of(waiting_.begin(), waiting_.end(), is_due);
}

std::optional<HelperProcess::Obstacle> HelperProcess::obstacle() const {
  if (missing_) return missing_;
  if (!failure_.empty()) {
    return Obstacle{fmt::format("the child that reads users' files does not run ({})", failure_),
                    "let kheatd execute kheat-helper and start processes"};
  }
  if (can_parse_) return std::nullopt;
  return Obstacle{"kheatd cannot change user, and parses nothing as root",
                  "give kheatd CAP_SETUID and CAP_SETGID"};
}

std::string HelperProcess::Obstacle::fix_as_sentence() const {
  return fmt::format("{:c}{}.", std::toupper(fix.front()), fix.substr(1));
}

void HelperProcess::report(Health& health) const {
  health.counters["user_files.child_replaced"] = replaced_;
  health.counters["user_files.requests"] = last_id_;
  health.counters["user_files.requests_refused"] = refused_;
  health.counters["user_files.requests_pending"] = waiting_.size() + sent_.size() - fetches();
  health.counters["user_files.debuginfod_pending"] = fetches();
  if (const std::optional<Obstacle> met = obstacle()) {
    health.problems.push_back(
        fmt::format("User code gets no names, since {}. {}", met->reason, met->fix_as_sentence()));
    health.features.push_back({"user_names", false, met->reason, met->fix});
  } else {
    keeps_failing_.report(health, mono_now());
    health.features.push_back({.name = "user_names"});
  }
}

}  // namespace kheat::user
