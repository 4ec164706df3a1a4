#include "daemon/kernel/tracing/tracefs.h"

#include <fmt/format.h>
#include <sys/mount.h>

#include "common/unique_fd.h"
#include "daemon/base/files.h"

namespace kheat {
namespace {

// A mount that is in no directory, and goes with its descriptor.
UniqueFd private_tracefs() {
  const UniqueFd context(::fsopen("tracefs", FSOPEN_CLOEXEC));
  if (!context || ::fsconfig(context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0) != 0) {
    return {};
  }
  return UniqueFd(::fsmount(context.get(), FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY));
}

}  // namespace

std::optional<std::string> read_tracefs(const std::string& file) {
  for (const std::string folder : {"/sys/kernel/tracing/", "/sys/kernel/debug/tracing/"}) {
    if (path_exists(folder + "events")) return read_file(folder + file);
  }
  const UniqueFd mount = private_tracefs();
  return mount ? read_file(fmt::format("/proc/self/fd/{}/{}", mount.get(), file)) : std::nullopt;
}

Error tracefs_failure(const std::string& what, const std::string& file, int code) {
  return Error(what, fmt::format("cannot read /sys/kernel/tracing/{}: {}", file, errno_text(code)),
               "mount -t tracefs tracefs /sys/kernel/tracing");
}

}  // namespace kheat
