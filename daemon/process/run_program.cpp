#include "daemon/process/run_program.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "common/error.h"
#include "common/privilege.h"
#include "common/text.h"
#include "common/unique_fd.h"
#include "daemon/process/descriptors.h"

namespace kheat {
namespace {

constexpr int kCannotRun = 127;
constexpr std::size_t kKeptOutput = 32768;
// A process that is stuck in the kernel outlives SIGKILL.
constexpr int kMillisecondsToDie = 5000;

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

// Between fork and exec only async-signal-safe calls are allowed: other threads may hold locks.
[[noreturn]] void die_in_child(const char* step) {
  const char* reason = strerrordesc_np(errno);
  for (const char* part : {step, ": ", reason}) {
    if (write(STDERR_FILENO, part, std::strlen(part)) < 0) break;
  }
  _exit(kCannotRun);
}

void confine_child(const Identity& identity, int executable) {
  setsid();
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
  for (const int number : {SIGPIPE, SIGXFSZ}) static_cast<void>(std::signal(number, SIG_DFL));
  const Dropped dropped = drop_privilege(identity);
  if (dropped == Dropped::not_the_user) {
    die_in_child("cannot change user, which needs CAP_SETUID and CAP_SETGID");
  }
  if (dropped != Dropped::all || !close_all_but(std::array{executable}) || chdir("/") != 0) {
    die_in_child("cannot drop privileges");
  }
  prctl(PR_SET_PDEATHSIG, SIGKILL);
}

// A file, not a pipe, so that a program which does not read cannot block the writer.
UniqueFd input_file(const std::string& input) {
  UniqueFd file(memfd_create("input", MFD_CLOEXEC));
  if (!file ||
      pwrite(file.get(), input.data(), input.size(), 0) != static_cast<ssize_t>(input.size())) {
    throw Error("cannot prepare its input", errno_text(errno));
  }
  return file;
}

pid_t start_confined(ConfinedProgram program, int output) {
  const Identity identity = geteuid() == 0 ? identity_of(program.user) : Identity{};
  const UniqueFd input = input_file(program.input);
  const std::vector<char*> arguments = pointers_to(program.arguments);
  const std::vector<char*> environment = pointers_to(program.environment);
  const pid_t child = fork();
  if (child < 0) throw Error("cannot start a process", errno_text(errno));
  if (child > 0) return child;

  dup2(input.get(), STDIN_FILENO);
  dup2(output, STDOUT_FILENO);
  dup2(output, STDERR_FILENO);
  confine_child(identity, program.executable);
  if (program.executable >= 0) {
    fexecve(program.executable, arguments.data(), environment.data());
  } else {
    execve(arguments[0], arguments.data(), environment.data());
  }
  die_in_child(arguments[0]);
}

// Keeps the end of what there is to read. False at the end of the stream.
bool read_output(int from, std::string& output) {
  std::array<char, 65536> buffer{};
  const ssize_t size = read(from, buffer.data(), buffer.size());
  if (size <= 0) return size < 0 && (errno == EAGAIN || errno == EINTR);
  output.append(buffer.data(), static_cast<std::size_t>(size));
  if (output.size() > kKeptOutput) output.erase(0, output.size() - kKeptOutput);
  return true;
}

// True if the child ended in time.
bool await_child(const UniqueFd& ended, int output_pipe, int stop, Nanos timeout,
                 std::string& output) {
  std::array<pollfd, 3> watched{
      {{ended.get(), POLLIN, 0}, {stop, POLLIN, 0}, {output_pipe, POLLIN, 0}}};
  const MonoTime deadline = mono_now() + timeout;
  for (Nanos left = timeout; left > 0ns && ended; left = deadline - mono_now()) {
    poll(watched.data(), watched.size(), static_cast<int>(left / kMillisecond) + 1);
    if (watched[2].revents != 0 && !read_output(output_pipe, output)) watched[2].fd = -1;
    if (watched[0].revents != 0) return true;
    if (watched[1].revents != 0) break;
  }
  return false;
}

}  // namespace

ConfinedOutcome run_program(const ConfinedProgram& program, int stop) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw Error("cannot make a pipe", errno_text(errno));
  const UniqueFd from_child(ends[0]);
  UniqueFd to_parent(ends[1]);
  const pid_t child = start_confined(program, to_parent.get());
  to_parent.reset();

  std::string output;
  const UniqueFd ended(static_cast<int>(syscall(SYS_pidfd_open, child, 0)));
  const bool in_time = await_child(ended, from_child.get(), stop, program.timeout, output);
  // The child is not reaped yet, so neither number can have gone to another process.
  kill(child, SIGKILL);
  kill(-child, SIGKILL);
  pollfd dead{ended.get(), POLLIN, 0};
  poll(&dead, 1, kMillisecondsToDie);
  int status = 0;
  if (waitpid(child, &status, WNOHANG) != child) return {-1, "it hangs, and cannot be killed"};

  if (!in_time) return {-1, "it did not finish within " + format_duration(program.timeout)};
  if (!WIFEXITED(status)) return {-1, fmt::format("signal {} ended it", WTERMSIG(status))};
  if (WEXITSTATUS(status) == 0) return {0, {}, output};
  const std::string last_line = printable(trim(split(trim(output), '\n').back()).substr(0, 200));
  return {
      WEXITSTATUS(status),
      last_line.empty() ? fmt::format("it exited with status {}", WEXITSTATUS(status)) : last_line,
      output};
}

}  // namespace kheat
