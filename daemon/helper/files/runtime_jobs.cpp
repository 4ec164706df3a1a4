#include "daemon/helper/files/runtime_jobs.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <cerrno>

#include "common/error.h"
#include "daemon/helper/parse/sandboxed.h"

namespace kheat::user {
namespace {

// The descriptor stays with that address space, whatever becomes of the pid.
template <typename Parse>
Reply with_memory_of(std::uint32_t pid, const Parse& parse) {
  const auto open_memory = [](const std::string& folder) {
    return UniqueFd(::open((folder + "/mem").c_str(), O_RDONLY | O_CLOEXEC));
  };
  const std::string folder = fmt::format("/proc/{}", pid);
  const UniqueFd memory = open_memory(folder);
  if (memory) return parse(memory.get());
  const int error = errno;
  if (error != EACCES && error != EPERM && error != ENOENT && error != ESRCH) {
    throw Error("cannot open its memory: " + errno_text(error));
  }
  // A process that has exited may refuse in the same way, but it has no program.
  if (!UniqueFd(::open((folder + "/exe").c_str(), O_PATH | O_CLOEXEC)) && errno != EACCES) {
    return Failed{.reason = "it has exited", .is_gone = true};
  }
  return Failed{.reason =
                    "kheatd may not read its memory, which takes CAP_SYS_PTRACE and a "
                    "kernel.yama.ptrace_scope below 3",
                .is_denied = true};
}

}  // namespace

Reply attach_runtime(const AttachRuntime& request) {
  return with_memory_of(request.pid, [&](int memory) { return parse_runtime(memory, request); });
}

Reply read_scripts(const ReadScripts& request) {
  return with_memory_of(request.pid, [&](int memory) { return parse_scripts(memory, request); });
}

}  // namespace kheat::user
