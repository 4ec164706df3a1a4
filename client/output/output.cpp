#include "client/output/output.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <utility>

#include "common/error.h"
#include "common/unique_fd.h"

namespace kheat {
namespace {

constexpr mode_t kOutputMode = 0666;

Error cannot_write(const std::string& path, int code) {
  return Error(fmt::format("cannot write {}", path), errno_text(code),
               "choose another place with -o");
}

std::string directory_of(const std::string& path) {
  const std::size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, slash + 1);
}

}  // namespace

bool write_fully(int descriptor, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(::write(descriptor, text.data(), text.size()));
    if (written < 0) return false;
    text.remove_prefix(static_cast<std::size_t>(written));
  }
  return true;
}

void print(std::string_view text) {
  if (write_fully(STDOUT_FILENO, text)) return;
  if (errno == EPIPE) throw ReaderGone();
  throw Error("cannot write to standard output", errno_text(errno));
}

void tell(std::string_view line) { write_fully(STDERR_FILENO, std::string(line) + '\n'); }

std::optional<std::size_t> terminal_width() {
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0) return std::nullopt;
  return size.ws_col > 0 ? size.ws_col : 80;
}

OutputFile::OutputFile(std::string path) : path_(path == "-" ? "" : std::move(path)) {
  if (is_stdout()) return;
  struct stat status {};
  const bool exists = stat(path_.c_str(), &status) == 0;
  if (exists && S_ISDIR(status.st_mode)) throw cannot_write(path_, EISDIR);
  if (access((exists ? path_ : directory_of(path_)).c_str(), W_OK) != 0) {
    throw cannot_write(path_, errno);
  }
}

void OutputFile::write(std::string_view content) const {
  if (is_stdout()) {
    print(content);
    return;
  }
  // A rename would replace a device, a pipe or a link instead of writing through it.
  struct stat status {};
  const bool exists = lstat(path_.c_str(), &status) == 0;
  const bool in_place =
      exists && (!S_ISREG(status.st_mode) || access(directory_of(path_).c_str(), W_OK) != 0);
  const std::string target =
      in_place ? path_ : fmt::format("{}/.kheat-{}.part", directory_of(path_), getpid());
  const int flags = O_WRONLY | O_CREAT | O_CLOEXEC | (in_place ? O_TRUNC : O_EXCL);
  UniqueFd file(open(target.c_str(), flags, exists ? status.st_mode & kOutputMode : kOutputMode));
  if (!file) throw cannot_write(path_, errno);
  if (write_fully(file.get(), content) && close(file.release()) == 0 &&
      (in_place || std::rename(target.c_str(), path_.c_str()) == 0)) {
    return;
  }
  const int code = errno;
  if (!in_place) unlink(target.c_str());
  throw cannot_write(path_, code);
}

}  // namespace kheat
