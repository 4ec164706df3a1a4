#include "client/connection/child.h"

#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <utility>

#include "common/error.h"

namespace kheat {
namespace {

constexpr int kCannotRun = 127;
constexpr int kKilledBySignal = 128;
constexpr Nanos kTimeToDie = 30 * kSecond;

[[noreturn]] void run_when_released(std::vector<std::string>& command, int gate,
                                    const std::function<void()>& prepare) {
  for (const int signal : {SIGPIPE, SIGCHLD}) (void)std::signal(signal, SIG_DFL);
  char go = 0;
  if (TEMP_FAILURE_RETRY(read(gate, &go, 1)) != 1) _exit(kCannotRun);
  prepare();
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  execvp(words[0], words.data());
  const int code = errno;
  send(gate, &code, sizeof code, MSG_NOSIGNAL);
  _exit(kCannotRun);
}

}  // namespace

Child::Child(std::vector<std::string> command, const std::function<void()>& prepare)
    : command_(std::move(command)) {
  std::array<int, 2> ends{-1, -1};
  const bool paired = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0;
  gate_.reset(ends[0]);
  const UniqueFd childs_end(ends[1]);
  if (paired) pid_ = fork();
  if (pid_ < 0) throw Error(fmt::format("cannot start {}", command_.front()), errno_text(errno));
  if (pid_ == 0) {
    gate_.reset();
    run_when_released(command_, childs_end.get(), prepare);
  }
}

Child::~Child() { stop(2 * kSecond); }

void Child::release() {
  const UniqueFd gate = std::move(gate_);
  const char go = 1;
  send(gate.get(), &go, 1, MSG_NOSIGNAL);
  int code = 0;
  if (TEMP_FAILURE_RETRY(read(gate.get(), &code, sizeof code)) == sizeof code) {
    throw Error(fmt::format("cannot run {}", command_.front()), errno_text(code),
                "check its name, its permissions and PATH");
  }
}

std::optional<int> Child::status() {
  int how = 0;
  const pid_t reaped = status_ ? 0 : waitpid(pid_, &how, WNOHANG);
  if (reaped != 0) status_ = WIFSIGNALED(how) ? kKilledBySignal + WTERMSIG(how) : WEXITSTATUS(how);
  return status_;
}

int Child::stop(Nanos patience) {
  if (!status()) kill(pid_, SIGTERM);
  const MonoTime deadline = mono_now() + patience;
  while (!status()) {
    if (mono_now() > deadline) kill(pid_, SIGKILL);
    // A process that is stuck in the kernel dies when it gets out, and is left to init.
    if (mono_now() > deadline + kTimeToDie) status_ = kKilledBySignal + SIGKILL;
    usleep(1000);
  }
  return *status_;
}

}  // namespace kheat
