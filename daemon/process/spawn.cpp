#include "daemon/process/spawn.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <string>

#include "common/error.h"
#include "common/unique_fd.h"

namespace kheat {

pid_t spawn_with_socket(OwnProgram program, int socket) {
  // Above kChildSocket, or the socket could take its place before the program is executed.
  const UniqueFd file(::fcntl(descriptor_of(program), F_DUPFD_CLOEXEC, kChildSocket + 1));
  if (!file) throw Error("cannot start it", errno_text(errno));
  const std::string path = fmt::format("/proc/self/fd/{}", file.get());
  std::string name = name_of(program);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, socket, kChildSocket);
  ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDWR, 0);
  ::posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, STDOUT_FILENO);
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  sigset_t all;
  ::sigfillset(&all);
  ::posix_spawnattr_setsigdefault(&attributes, &all);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);
  const std::array<char*, 2> arguments{name.data(), nullptr};
  pid_t pid = 0;
  const int failure =
      ::posix_spawn(&pid, path.c_str(), &actions, &attributes, arguments.data(), environ);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) throw Error("cannot start it", errno_text(failure));
  return pid;
}

}  // namespace kheat
