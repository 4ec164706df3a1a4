#include "daemon/symbols/user/child/sandbox.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <grp.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "common/error.h"
#include "daemon/symbols/user/mapped_bytes.h"

namespace kheat::user {
namespace {

constexpr uid_t kNobody = 65534;
constexpr int kThrewStatus = 3;
constexpr int kOutOfMemoryStatus = 4;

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

void drop_privilege() {
  // Without CAP_SETUID the user stays, and the filter is what keeps its files out of reach.
  if (::geteuid() == 0 && ::setgroups(0, nullptr) == 0 &&
      ::setresgid(kNobody, kNobody, kNobody) == 0) {
    require_step(::setresuid(kNobody, kNobody, kNobody) == 0 || errno == EPERM, "become nobody");
  }
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
  require_step(::syscall(SYS_capset, &header, none.data()) == 0, "drop capabilities");
  require_step(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0, "give up new privileges");
  ::prctl(PR_SET_DUMPABLE, 0);
}

void filter_system_calls() {
  std::vector<sock_filter> filter{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, arch)),
                                  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 1, 0),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
                                  BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
  // AddressSanitizer needs sigaltstack to exit.
  for (const unsigned call : {SYS_read, SYS_pread64, SYS_write, SYS_lseek, SYS_ftruncate, SYS_close,
                              SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_brk,
                              SYS_futex, SYS_clock_gettime, SYS_sigaltstack, SYS_exit_group}) {
    filter.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1));
    filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  }
  filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM));
  const sock_fprog program{static_cast<unsigned short>(filter.size()), filter.data()};
  require_step(::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0, "filter system calls");
}

// If it throws, the message takes the place of the output.
int work_confined(std::vector<int> inputs, int output, const std::function<void(int)>& work,
                  const SandboxLimits& limits) {
  try {
    ::prctl(PR_SET_NAME, "kheatd-parser");
    inputs.push_back(output);
    close_all_but(std::move(inputs));
    if (!kReservesShadowMemory) set_limit(RLIMIT_DATA, limits.memory);
    set_limit(RLIMIT_FSIZE, limits.output);
    set_limit(RLIMIT_CORE, 0);
    drop_privilege();
    limit_lifetime(limits.time);  // after the change of user, which would clear it
    if (!limits.may_connect) filter_system_calls();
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

void close_all_but(std::vector<int> kept) {
  std::sort(kept.begin(), kept.end());
  unsigned from = STDERR_FILENO + 1;
  for (const int fd : kept) {
    if (fd < static_cast<int>(from)) continue;
    if (static_cast<unsigned>(fd) > from) ::syscall(SYS_close_range, from, fd - 1, 0);
    from = static_cast<unsigned>(fd) + 1;
  }
  require_step(::syscall(SYS_close_range, from, ~0U, 0) == 0, "close descriptors");
}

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

UniqueFd run_confined(const std::vector<int>& inputs, const std::function<void(int)>& work,
                      const SandboxLimits& limits) {
  UniqueFd output = memory_file();
  const pid_t pid = ::fork();
  require_step(pid >= 0, "start a parser");
  if (pid == 0) ::_exit(work_confined(inputs, output.get(), work, limits));
  int status = 0;
  require_step(TEMP_FAILURE_RETRY(::waitpid(pid, &status, 0)) == pid, "wait for a parser");
  if (WIFEXITED(status) && WEXITSTATUS(status) == kThrewStatus) {
    throw Error(read_whole(output.get(), 1000));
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

}  // namespace kheat::user
