#include "client/connection/private_daemon.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <random>

#include "client/output/output.h"
#include "common/text.h"

namespace kheat {
namespace {

// The daemon writes its pending history before it stops.
constexpr Nanos kTimeToStop = 10 * kSecond;

// Beside kheat, as in a build or in bin/ and sbin/ of one prefix; else wherever PATH has it.
std::string find_kheatd() {
  std::error_code ignored;
  const auto here = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
  for (const auto& path : {here / "kheatd", here.parent_path() / "sbin/kheatd"}) {
    if (path.is_absolute() && access(path.c_str(), X_OK) == 0) return path;
  }
  return "kheatd";
}

std::string name_for_state_directory() {
  const char* chosen = std::getenv("TMPDIR");
  for (const std::string parent : {chosen != nullptr ? chosen : "", "/tmp", "/dev/shm"}) {
    if (parent.empty() || access((parent + "/.").c_str(), W_OK) != 0) continue;
    std::random_device random;
    return fmt::format("{}/kheat-{:08x}{:08x}", parent, random(), random());
  }
  throw Error("cannot make a directory for a private kheatd", errno_text(errno),
              "set TMPDIR to a directory that you can write");
}

// The daemon removes its directory, unless it is killed. A directory that another user owns is not
// the daemon's.
void remove_if_left(const std::string& path) {
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0 || status.st_uid != geteuid()) return;
  std::error_code ignored;
  std::filesystem::remove_all(path, ignored);
}

// In the child, just before kheatd runs.
void prepare_for_daemon(pid_t kheat, int socket, int log) {
  // Ctrl-C is for kheat, which still has a last answer to fetch.
  setsid();
  // A daemon that is still reading a recording does not look at its socket.
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  (void)std::signal(SIGTERM, SIG_DFL);
  if (getppid() != kheat) _exit(0);
  // Its messages are for the person at kheat, and not for the journal or a service manager.
  for (const char* name : {"JOURNAL_STREAM", "NOTIFY_SOCKET", "STATE_DIRECTORY"}) unsetenv(name);
  fcntl(socket, F_SETFD, 0);
  dup2(log, STDOUT_FILENO);
  dup2(log, STDERR_FILENO);
}

}  // namespace

PrivateDaemon::PrivateDaemon(const std::vector<std::string>& options, bool history)
    : state_directory_(history ? name_for_state_directory() : ""),
      log_(memfd_create("kheatd-log", MFD_CLOEXEC)) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw Error("cannot start a private kheatd", errno_text(errno));
  }
  socket_.reset(ends[0]);
  const UniqueFd paired(ends[1]);
  // Clear of the standard three, which kheat's caller may have left closed.
  const UniqueFd theirs(fcntl(paired.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1));

  std::vector<std::string> command{find_kheatd(), "--log-level", "warning", "--client-fd",
                                   std::to_string(theirs.get())};
  if (history) {
    command.insert(command.end(), {"--temporary-state", "--state-dir", state_directory_});
  }
  command.insert(command.end(), options.begin(), options.end());
  try {
    process_.emplace(
        command, [&, kheat = getpid()] { prepare_for_daemon(kheat, theirs.get(), log_.get()); });
    process_->release();
  } catch (const Error& error) {
    throw Error("cannot start a private kheatd", error.cause(),
                "install kheatd beside kheat, or in PATH");
  }
}

PrivateDaemon::~PrivateDaemon() {
  process_->stop(kTimeToStop);
  pass_on_warnings();
  remove_if_left(state_directory_);
}

std::unique_ptr<Connection> PrivateDaemon::connect(Nanos patience) {
  try {
    auto connection = std::make_unique<Connection>(std::move(socket_), "the private kheatd",
                                                   Connection::Patience{.with_hello = patience});
    pass_on_warnings();
    return connection;
  } catch (const Disconnected&) {
    throw_last_words();
  }
}

void PrivateDaemon::throw_last_words() {
  const int status = process_->stop(kTimeToStop);
  std::string what = "the private kheatd ended early";
  std::string cause;
  std::string fix;
  bool explained = false;
  const std::string log = unread_log();
  for (const std::string_view line : split(log, '\n')) {
    const std::string rest(trim(line.substr(line.find(':') + 1)));
    if (line.starts_with("error:")) {
      what = rest;
      explained = true;
    } else if (explained && line.starts_with("cause:")) {
      cause = rest;
    } else if (explained && line.starts_with("fix:")) {
      fix = rest;
    } else if (!line.empty()) {
      tell(printable(line));
    }
  }
  if (!explained) cause = fmt::format("its exit status is {}", status);
  if (status == 2) throw UsageError(what, cause, fix);
  throw Error(what, cause, fix);
}

std::string PrivateDaemon::unread_log() {
  constexpr std::size_t kMostLogShown = 65536;
  std::string text(kMostLogShown, '\0');
  const ssize_t got = pread(log_.get(), text.data(), text.size(), log_read_);
  text.resize(got > 0 ? static_cast<std::size_t>(got) : 0);
  log_read_ += static_cast<off_t>(text.size());
  return text;
}

void PrivateDaemon::pass_on_warnings() {
  const std::string log = unread_log();
  for (const std::string_view line : split(log, '\n')) {
    if (!line.empty()) tell(printable(line));
  }
}

}  // namespace kheat
