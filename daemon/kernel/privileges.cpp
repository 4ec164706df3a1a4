#include "daemon/kernel/privileges.h"

#include <fmt/format.h>
#include <linux/capability.h>
#include <sys/stat.h>

#include <cerrno>

#include "common/text.h"
#include "daemon/base/files.h"

namespace kheat {
namespace {

// The kernel gives its first namespaces fixed inode numbers.
constexpr ino_t kFirstPidNamespace = 0xEFFFFFFC;
constexpr ino_t kFirstUserNamespace = 0xEFFFFFFD;

bool in_nested_namespace(const std::string& root, const char* kind, ino_t first) {
  struct stat status {};
  const std::string path = fmt::format("{}/proc/self/ns/{}", root, kind);
  return ::stat(path.c_str(), &status) == 0 && status.st_ino != first;
}

bool clock_is_shifted(const std::string& root) {
  bool shifted = false;
  for_each_line(root + "/proc/self/timens_offsets", [&](std::string_view line) {
    const auto words = split_words(line);
    if (words.size() == 3 && (words[1] != "0" || words[2] != "0")) shifted = true;
  });
  return shifted;
}

}  // namespace

Privileges Privileges::of_this_process(const std::string& root) {
  Privileges privileges;
  for_each_line(root + "/proc/self/status", [&](std::string_view line) {
    constexpr std::string_view kField = "CapEff:";
    if (!line.starts_with(kField)) return;
    privileges.capabilities =
        parse_integer<std::uint64_t>(trim(line.substr(kField.size())), 16).value_or(0);
  });
  return privileges;
}

bool Privileges::can_load_bpf() const {
  return has(CAP_SYS_ADMIN) || (has(CAP_BPF) && has(CAP_PERFMON));
}

void check_environment(const std::string& root) {
  if (in_nested_namespace(root, "pid", kFirstPidNamespace)) {
    throw Error("cannot sample from inside a nested PID namespace",
                "the kernel labels samples with the host's process ids, which are other "
                "processes here, or none",
                "run kheatd on the host, or give its container the host's PID namespace "
                "(docker run --pid=host; hostPID: true)");
  }
  if (in_nested_namespace(root, "user", kFirstUserNamespace)) {
    throw Error("cannot sample from inside a user namespace: permission denied",
                "capabilities held there give no right to perf events or BPF", kRunPrivileged);
  }
  if (clock_is_shifted(root)) {
    throw Error("cannot sample from inside a time namespace",
                "its clock differs from the one that the kernel stamps samples with",
                "run kheatd in the host's time namespace");
  }
  if (read_file(root + kKernelBtfPath, 1).has_value() || errno != EFBIG) {
    throw Error("cannot sample: this kernel has no BTF",
                fmt::format("{} is missing or empty", kKernelBtfPath),
                "boot a kernel built with CONFIG_DEBUG_INFO_BTF=y, as distributions' are; in a "
                "container, mount /sys");
  }
}

Error perf_failure(const std::string& root, unsigned cpu, int code) {
  const std::string what =
      fmt::format("cannot sample CPU {}: {}", cpu, errno_text(code == EPERM ? EACCES : code));
  if (code == EMFILE || code == ENFILE) {
    return Error(what, "each CPU takes three file descriptors", "raise the limit (ulimit -n)");
  }
  if (code == ENOSYS) {
    return Error(what, "this kernel has no perf events", "boot one with CONFIG_PERF_EVENTS=y");
  }
  if (code != EACCES && code != EPERM) return Error(what);

  const Privileges privileges = Privileges::of_this_process(root);
  const std::int64_t paranoid =
      read_number(root + "/proc/sys/kernel/perf_event_paranoid").value_or(2);
  const bool is_admin = privileges.has(CAP_SYS_ADMIN);
  if (is_admin || (paranoid < 3 && privileges.has(CAP_PERFMON))) {
    return Error(what, "a seccomp filter or a security module forbids perf_event_open",
                 "allow that system call, or run kheatd outside the sandbox");
  }
  const std::string cause = fmt::format("kernel.perf_event_paranoid is {}, which requires {}",
                                        paranoid, paranoid >= 3 ? "CAP_SYS_ADMIN" : "CAP_PERFMON");
  // An operator who granted CAP_PERFMON means to run without root, so the fix does not suggest
  // root.
  if (privileges.has(CAP_PERFMON)) {
    return Error(what, cause, "give kheatd CAP_SYS_ADMIN, or sysctl kernel.perf_event_paranoid=2");
  }
  return Error(what, cause, kRunPrivileged);
}

FeatureState hidden_addresses(const std::string& root) {
  constexpr std::string_view kEffect = "kernel frames are [unknown] and module alerts are blind";
  const auto off = [&](const std::string& cause, const std::string& fix) {
    return FeatureState{"kernel_symbols", false, fmt::format("{}, so {}", cause, kEffect), fix};
  };
  const std::int64_t restriction = read_number(root + "/proc/sys/kernel/kptr_restrict").value_or(0);
  if (restriction >= 2) {
    return off(
        fmt::format("kernel.kptr_restrict is {}, which hides kernel addresses even from root",
                    restriction),
        "sysctl kernel.kptr_restrict=1");
  }
  if (!Privileges::of_this_process(root).has(CAP_SYSLOG)) {
    return off(fmt::format("kheatd lacks CAP_SYSLOG, without which kernel addresses are hidden "
                           "(kernel.kptr_restrict is {})",
                           restriction),
               "give it CAP_SYSLOG; in a systemd unit, leave ProtectKernelLogs off");
  }
  return off("/proc/kallsyms is missing, hidden or empty",
             "use a kernel with CONFIG_KALLSYMS; in a systemd unit, leave ProtectKernelTunables "
             "and ProcSubset off");
}

bool is_locked_down(const std::string& root) {
  const std::string modes = read_file(root + "/sys/kernel/security/lockdown").value_or("");
  return modes.find("[confidentiality]") != std::string::npos;
}

}  // namespace kheat
