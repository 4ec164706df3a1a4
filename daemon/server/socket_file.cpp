#include "daemon/server/socket_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <grp.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cerrno>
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

void give_to_kheat_group(const std::string& path) {
  if (geteuid() != 0) return;
  group entry{};
  group* found = nullptr;
  std::vector<char> members(256U << 10U);
  getgrnam_r("kheat", &entry, members.data(), members.size(), &found);
  if (found != nullptr && lchown(path.c_str(), 0, found->gr_gid) != 0) {
    log::warning("only root can use {}: cannot give it to the group kheat: {}", path,
                 errno_text(errno));
  }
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

SocketFile::SocketFile(std::string path) : path_(std::move(path)) {
  check_socket_is_free(path_);
  unlink(path_.c_str());
  if (const std::size_t slash = path_.rfind('/'); slash != std::string::npos) {
    mkdir(path_.substr(0, slash).c_str(), 0755);
  }
  const sockaddr_un address = unix_address(path_);
  socket_ = unix_socket();
  if (bind(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    throw cannot_listen(path_, errno_text(errno));
  }
  // Nobody can connect before listen(), so the mode that bind() gave it does no harm.
  struct stat status {};
  if (chmod(path_.c_str(), 0660) != 0 || lstat(path_.c_str(), &status) != 0) {
    throw cannot_listen(path_, errno_text(errno));
  }
  inode_ = status.st_ino;
  give_to_kheat_group(path_);
  if (listen(socket_.get(), SOMAXCONN) != 0) throw cannot_listen(path_, errno_text(errno));
}

SocketFile::~SocketFile() {
  struct stat status {};
  if (lstat(path_.c_str(), &status) == 0 && status.st_ino == inode_) unlink(path_.c_str());
}

}  // namespace kheat
