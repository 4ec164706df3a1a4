#include "client/connection/private_daemon.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "client/output/output.h"
#include "common/text.h"

namespace kheat {
namespace {

// Beside kheat, as in a build or in bin/ and sbin/ of one prefix; else wherever PATH has it.
std::string find_kheatd() {
  std::error_code ignored;
  const auto here = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
  for (const auto& path : {here / "kheatd", here.parent_path() / "sbin/kheatd"}) {
    if (path.is_absolute() && access(path.c_str(), X_OK) == 0) return path;
  }
  return "kheatd";
}

std::string make_private_directory() {
  // The socket's whole path must fit in 107 bytes.
  constexpr std::size_t kLongestParent = 80;
  const char* chosen = std::getenv("TMPDIR");
  for (const std::string parent : {chosen != nullptr ? chosen : "", "/tmp", "/dev/shm"}) {
    std::string path = parent + "/kheat-XXXXXX";
    if (!parent.empty() && parent.size() <= kLongestParent && mkdtemp(path.data()) != nullptr) {
      return path;
    }
  }
  throw Error("cannot make a directory for a private kheatd", errno_text(errno),
              "set TMPDIR to a directory that you can write");
}

void remove_directory(const std::string& path) {
  std::error_code ignored;
  std::filesystem::remove_all(path, ignored);
}

}  // namespace

PrivateDaemon::PrivateDaemon(const std::vector<std::string>& options, bool history)
    : directory_(make_private_directory()),
      history_(history),
      log_(memfd_create("kheatd-log", MFD_CLOEXEC)) {
  std::vector<std::string> command{
      find_kheatd(),          "--config",    "/dev/null", "--socket",
      directory_ + "/socket", "--log-level", "warning",   "--exit-with-parent"};
  if (history) command.insert(command.end(), {"--state-dir", directory_ + "/state"});
  command.insert(command.end(), options.begin(), options.end());
  try {
    process_.emplace(command, [this] {
      // Ctrl-C is for kheat, which still has a last answer to fetch.
      setsid();
      // Its messages are for the person at kheat, and not for the journal or a service manager.
      for (const char* name : {"JOURNAL_STREAM", "NOTIFY_SOCKET", "STATE_DIRECTORY"}) {
        unsetenv(name);
      }
      dup2(log_.get(), STDOUT_FILENO);
      dup2(log_.get(), STDERR_FILENO);
    });
    process_->release();
  } catch (const Error& error) {
    remove_directory(directory_);
    throw Error("cannot start a private kheatd", error.cause(),
                "install kheatd beside kheat, or in PATH");
  }
}

PrivateDaemon::~PrivateDaemon() {
  process_.reset();
  pass_on_warnings();
  remove_directory(directory_);
}

std::unique_ptr<Connection> PrivateDaemon::connect() {
  while (!process_->status()) {
    try {
      auto connection = std::make_unique<Connection>(directory_ + "/socket");
      // Then not even SIGKILL leaves anything behind.
      if (!history_) remove_directory(directory_);
      pass_on_warnings();
      return connection;
    } catch (const Disconnected&) {
      usleep(2000);
    }
  }
  throw_last_words();
}

void PrivateDaemon::throw_last_words() {
  const int status = process_->stop(2 * kSecond);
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
