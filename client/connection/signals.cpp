#include "client/connection/signals.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "common/error.h"

namespace kheat {
namespace {

// Global, since a signal handler has no other way to find the pipe.
volatile std::sig_atomic_t signal_pipe_end = -1;

void note_signal(int signal) {
  const int saved = errno;
  const auto number = static_cast<unsigned char>(signal);
  [[maybe_unused]] const ssize_t written = write(signal_pipe_end, &number, 1);
  errno = saved;
}

}  // namespace

SignalPipe::SignalPipe(std::initializer_list<int> signals) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) {
    throw Error("cannot make a pipe", errno_text(errno));
  }
  read_end_.reset(ends[0]);
  write_end_.reset(ends[1]);
  signal_pipe_end = ends[1];
  for (const int signal : signals) {
    struct sigaction action {};
    struct sigaction before {};
    action.sa_handler = note_signal;
    action.sa_flags = SA_RESTART;
    sigaction(signal, &action, &before);
    before_.emplace_back(signal, before);
    // nohup asks for this one to be ignored.
    if (signal == SIGHUP && before.sa_handler == SIG_IGN) sigaction(signal, &before, nullptr);
  }
}

SignalPipe::~SignalPipe() {
  for (const auto& [signal, action] : before_) sigaction(signal, &action, nullptr);
}

void SignalPipe::wait(std::initializer_list<int> others, int milliseconds) const {
  std::vector<pollfd> wanted{{.fd = read_end_.get(), .events = POLLIN}};
  for (const int descriptor : others) wanted.push_back({.fd = descriptor, .events = POLLIN});
  poll(wanted.data(), wanted.size(), milliseconds);
}

std::optional<int> SignalPipe::take() {
  unsigned char number = 0;
  if (read(read_end_.get(), &number, 1) != 1) return std::nullopt;
  return number;
}

}  // namespace kheat
