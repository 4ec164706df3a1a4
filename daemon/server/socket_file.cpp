#include "daemon/server/socket_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <grp.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cerrno>
#include <utility>
#include <vector>

#include "common/error.h"
#include "daemon/base/log.h"

namespace kheat {
namespace {

Error cannot_listen(const std::string& path, const std::string& cause,
                    const std::string& fix = "choose another path with --socket") {
  return Error(fmt::format("cannot listen on {}", path), cause, fix);
}

sockaddr_un unix_address(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.size() >= sizeof address.sun_path) {
    throw cannot_listen(
        path, fmt::format("a socket's path has 1 to {} bytes", sizeof address.sun_path - 1));
  }
  path.copy(address.sun_path, path.size());
  return address;
}

UniqueFd unix_socket() {
  return UniqueFd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

// Returns the cause of a failure, or an empty string.
std::string give_to_kheat_group(const std::string& path) {
  if (geteuid() != 0) return {};
  group entry{};
  group* found = nullptr;
  std::vector<char> members(256U << 10U);
  getgrnam_r("kheat", &entry, members.data(), members.size(), &found);
  return found == nullptr || lchown(path.c_str(), 0, found->gr_gid) == 0 ? "" : errno_text(errno);
}

std::optional<struct stat> file_at(const std::string& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) == 0 ? std::optional(status) : std::nullopt;
}

bool is_same_file(const std::optional<struct stat>& one, const std::optional<struct stat>& other) {
  return one && other && one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

}  // namespace

void check_socket_is_free(const std::string& path) {
  const sockaddr_un address = unix_address(path);
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0) return;
  if (!S_ISSOCK(status.st_mode)) throw cannot_listen(path, "it exists, and is not a socket");
  const UniqueFd probe = unix_socket();
  if (connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 ||
      errno == EAGAIN) {
    throw cannot_listen(path, "another daemon is already running there",
                        "use that one, stop it, or choose another path with --socket");
  }
  if (errno != ECONNREFUSED && errno != ENOENT) throw cannot_listen(path, errno_text(errno));
}

bool SocketFile::is_there() const { return is_same_file(file_, file_at(path_)); }

// A folder that has to be made again gets its original owner and mode, whatever the umask.
void SocketFile::prepare_folder() {
  const std::size_t slash = path_.rfind('/');
  const std::string name = slash == std::string::npos ? "." : path_.substr(0, slash + 1);
  const bool made = mkdir(name.c_str(), 0700) == 0;
  if (!made && errno != EEXIST) {
    throw cannot_listen(path_, "cannot make its folder: " + errno_text(errno));
  }
  if (made) {
    const UniqueFd folder(open(name.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if ((folder_ && fchown(folder.get(), folder_->st_uid, folder_->st_gid) != 0) ||
        fchmod(folder.get(), folder_ ? folder_->st_mode & ALLPERMS : 0755) != 0) {
      log::warning("cannot set the owner and mode of {}: {}", name, errno_text(errno));
    }
  }
  const std::optional<struct stat> found = file_at(name);
  if (!folder_) folder_ = found;
  // The folder's owner could swap the socket for a symlink, and chmod() would then change another
  // file.
  if (found && found->st_uid != folder_->st_uid && found->st_uid != geteuid()) {
    throw cannot_listen(path_, "its folder now belongs to another user", "remove that folder");
  }
}

UniqueFd SocketFile::listen() {
  const std::optional<struct stat> in_the_way = file_at(path_);
  check_socket_is_free(path_);
  prepare_folder();
  if (is_same_file(in_the_way, file_at(path_))) unlink(path_.c_str());
  const sockaddr_un address = unix_address(path_);
  UniqueFd socket = unix_socket();
  if (bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    throw cannot_listen(path_, errno_text(errno));
  }
  // Nobody can connect before listen(), so the mode that bind() gave it does no harm.
  group_failure_ = give_to_kheat_group(path_);
  if (chmod(path_.c_str(), 0660) != 0 || ::listen(socket.get(), SOMAXCONN) != 0) {
    throw cannot_listen(path_, errno_text(errno));
  }
  file_ = file_at(path_);
  if (!group_failure_.empty()) {
    log::warning("only root can use {}: cannot give it to the group kheat: {}", path_,
                 group_failure_);
  }
  return socket;
}

UniqueFd SocketFile::listen_again() {
  const std::optional<struct stat> other = file_at(path_);
  const std::optional<struct stat> before = std::exchange(dead_socket_, std::nullopt);
  check_socket_is_free(path_);
  // Another daemon's socket also looks stale between its bind() and its listen().
  if (other && !is_same_file(other, before)) {
    dead_socket_ = other;
    return {};
  }
  return listen();
}

SocketFile::~SocketFile() {
  if (is_there()) unlink(path_.c_str());
}

}  // namespace kheat
