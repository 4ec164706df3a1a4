#pragma once

#include <sys/types.h>

#include "daemon/process/own_programs.h"

namespace kheat {

// Where a spawned program finds its socket.
inline constexpr int kChildSocket = 3;

// Starts a program with this process's privilege, environment and standard error, in a process
// group of its own: a terminal's signals pass it by, and its children can be killed with it. Does
// not block. Throws Error.
pid_t spawn_with_socket(OwnProgram program, int socket);

}  // namespace kheat
