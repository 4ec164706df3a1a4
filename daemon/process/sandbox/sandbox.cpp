#include "daemon/process/sandbox/sandbox.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <memory>

#include "common/error.h"
#include "common/privilege.h"
#include "daemon/base/mapped_bytes.h"
#include "daemon/process/descriptors.h"

namespace kheat {
namespace {

constexpr int kThrewStatus = 3;
constexpr int kOutOfMemoryStatus = 4;
constexpr int kStillRootStatus = 5;

#ifdef KHEAT_SANITIZED
constexpr bool kReservesShadowMemory = true;
#else
constexpr bool kReservesShadowMemory = false;
#endif

void require_step(bool done, const char* step) {
  if (!done) throw Error(fmt::format("cannot {}: {}", step, errno_text(errno)));
}

void set_limit(int resource, std::uint64_t value) {
  rlimit limit{};
  ::getrlimit(resource, &limit);
  limit.rlim_cur = limit.rlim_max = std::min(value, limit.rlim_max);
  require_step(::setrlimit(resource, &limit) == 0, "limit the sandbox");
}

void require_seccomp(int result) {
  if (result != 0) throw Error("cannot build a filter of system calls: " + errno_text(-result));
}

std::string compile_filter() {
  // Level 3 has SCMP_ACT_KILL_PROCESS, as every kernel with BTF does. Setting it spares the probes.
  require_seccomp(::seccomp_api_set(3));
  const std::unique_ptr<void, decltype(&::seccomp_release)> rules(
      ::seccomp_init(SCMP_ACT_ERRNO(EPERM)), ::seccomp_release);
  if (!rules) throw std::bad_alloc();
  require_seccomp(::seccomp_attr_set(rules.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS));
  // AddressSanitizer needs sigaltstack to exit.
  for (const int call :
       {SCMP_SYS(read), SCMP_SYS(pread64), SCMP_SYS(write), SCMP_SYS(lseek), SCMP_SYS(ftruncate),
        SCMP_SYS(close), SCMP_SYS(mmap), SCMP_SYS(munmap), SCMP_SYS(mremap), SCMP_SYS(mprotect),
        SCMP_SYS(madvise), SCMP_SYS(brk), SCMP_SYS(futex), SCMP_SYS(clock_gettime),
        SCMP_SYS(sigaltstack), SCMP_SYS(exit_group)}) {
    require_seccomp(::seccomp_rule_add(rules.get(), SCMP_ACT_ALLOW, call, 0));
  }
  const UniqueFd program = memory_file();
  require_seccomp(::seccomp_export_bpf(rules.get(), program.get()));
  return read_whole(program.get(), BPF_MAXINSNS * sizeof(sock_filter));
}

// Compiled once, before any fork, so that a parser only has to load it.
sock_fprog system_call_filter() {
  static std::string program = compile_filter();
  return {static_cast<unsigned short>(program.size() / sizeof(sock_filter)),
          reinterpret_cast<sock_filter*>(program.data())};
}

// If it throws, the message takes the place of the output.
int work_confined(std::vector<int> inputs, int output, const std::function<void(int)>& work,
                  const SandboxLimits& limits, const sock_fprog& filter) {
  try {
    ::prctl(PR_SET_NAME, "kheatd-parser");
    inputs.push_back(output);
    std::ranges::sort(inputs);
    require_step(close_all_but(inputs), "close descriptors");
    if (!kReservesShadowMemory) set_limit(RLIMIT_DATA, limits.memory);
    set_limit(RLIMIT_FSIZE, limits.output);
    set_limit(RLIMIT_CORE, 0);
    const Dropped dropped = drop_privilege({});
    if (dropped == Dropped::not_the_user) return kStillRootStatus;
    require_step(dropped == Dropped::all, "drop capabilities");
    limit_lifetime(limits.time);  // after the change of user, which would clear it
    require_step(limits.may_connect || ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0,
                 "filter system calls");
    ::close(STDERR_FILENO);
    work(output);
    return 0;
  } catch (const std::exception& failure) {
    if (dynamic_cast<const std::bad_alloc*>(&failure) != nullptr) return kOutOfMemoryStatus;
    const char* reason = failure.what();
    const bool told = ::ftruncate(output, 0) == 0 && ::lseek(output, 0, SEEK_SET) == 0 &&
                      ::write(output, reason, std::strlen(reason)) > 0;
    return told ? kThrewStatus : 1;
  }
}

}  // namespace

void limit_lifetime(Nanos time) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::alarm(static_cast<unsigned>(std::chrono::ceil<std::chrono::seconds>(time).count()));
}

std::string describe_end(int wait_status) {
  if (!WIFSIGNALED(wait_status)) {
    return fmt::format("its reader exited with status {}", WEXITSTATUS(wait_status));
  }
  switch (WTERMSIG(wait_status)) {
    case SIGALRM:
      return "reading it took too long";
    case SIGBUS:
      return "it shrank, or could not be read";
    case SIGXFSZ:
      return "its index is larger than the limit";
    default:
      return fmt::format("its reader was killed by signal {}", WTERMSIG(wait_status));
  }
}

UniqueFd run_in_sandbox(const std::vector<int>& inputs, const std::function<void(int)>& work,
                        const SandboxLimits& limits) {
  const sock_fprog filter = system_call_filter();
  UniqueFd output = memory_file();
  const pid_t pid = ::fork();
  require_step(pid >= 0, "start a parser");
  if (pid == 0) ::_exit(work_confined(inputs, output.get(), work, limits, filter));
  int status = 0;
  require_step(TEMP_FAILURE_RETRY(::waitpid(pid, &status, 0)) == pid, "wait for a parser");
  if (WIFEXITED(status) && WEXITSTATUS(status) == kThrewStatus) {
    throw Error(read_whole(output.get(), 1000));
  }
  if (WIFEXITED(status) && WEXITSTATUS(status) == kStillRootStatus) {
    throw StillRoot("its reader cannot change user");
  }
  if (WIFEXITED(status) && WEXITSTATUS(status) == kOutOfMemoryStatus) {
    throw OverLimit("it needs more memory than the limit");
  }
  if (WIFSIGNALED(status) && (WTERMSIG(status) == SIGALRM || WTERMSIG(status) == SIGXFSZ)) {
    throw OverLimit(describe_end(status));
  }
  if (status != 0) throw Error(describe_end(status));
  require_step(::fcntl(output.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) == 0,
               "seal a parser's output");
  return output;
}

}  // namespace kheat
