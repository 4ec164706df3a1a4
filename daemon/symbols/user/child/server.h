#pragma once

#include <string_view>

namespace kheat::user {

// The argument that makes kheatd the child.
inline constexpr std::string_view kChildArgument = "--read-user-files";

// The child's life: it answers requests until the daemon closes the socket. It keeps the daemon's
// privilege, to open files, and no state. Parsing happens in run_in_sandbox().
int serve_daemon();

}  // namespace kheat::user
