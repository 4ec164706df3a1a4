#pragma once

#include <string_view>

namespace kheat::user {

// The argument that makes kheatd the child, and where it finds its socket.
inline constexpr std::string_view kChildArgument = "--read-user-files";
inline constexpr int kChildSocket = 3;

// The child's life: it answers requests until the daemon closes the socket. It keeps the daemon's
// privilege, to open files, and no state. Parsing happens in run_confined().
int serve_daemon();

}  // namespace kheat::user
