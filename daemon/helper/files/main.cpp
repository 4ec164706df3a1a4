// kheat-helper: answers kheatd's requests about users' files until kheatd closes its socket. It
// keeps the daemon's privilege, to open files, and no state. What is in a file is parsed in the
// sandbox.

#include <fcntl.h>
#include <link.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <map>
#include <span>
#include <tuple>

#include "common/error.h"
#include "daemon/helper/files/index_job.h"
#include "daemon/helper/files/listing_job.h"
#include "daemon/helper/files/open_files.h"
#include "daemon/helper/files/process_files.h"
#include "daemon/helper/files/recorded_builds.h"
#include "daemon/helper/files/runtime_jobs.h"
#include "daemon/helper/protocol/messages.h"
#include "daemon/process/channel.h"
#include "daemon/process/descriptors.h"
#include "daemon/process/sandbox/sandbox.h"
#include "daemon/process/spawn.h"

namespace kheat::user {
namespace {

constexpr Nanos kJobTime = 30 * kSecond;
constexpr Nanos kFetchingJobTime = 5 * kMinute;

// Each serve() takes the request's descriptors, leaves the reply's, and may throw.
Reply serve(const ReadMaps& request, Descriptors& /*unused*/) { return read_maps(request); }
Reply serve(const ReadPerfMap& request, Descriptors& /*unused*/) { return read_perf_map(request); }
Reply serve(const FindFile& request, Descriptors& fds) { return find_file(request, fds); }
Reply serve(const IndexFile& request, Descriptors& fds) { return index_file(request, fds); }
Reply serve(const IndexBuild& request, Descriptors& fds) { return index_build(request, fds); }
Reply serve(const ReadKernelBuild& request, Descriptors& fds) {
  return read_kernel_build(request, fds);
}
Reply serve(const ReadLeftPerfMap& request, Descriptors& /*unused*/) {
  return read_left_perf_map(request);
}
Reply serve(const AttachRuntime& request, Descriptors& /*unused*/) {
  return attach_runtime(request);
}
Reply serve(const ReadScripts& request, Descriptors& /*unused*/) { return read_scripts(request); }
Reply serve(const ListCode& request, Descriptors& /*unused*/) {
  return CodeListed{code::make_listing(request.job)};
}
Reply serve(const LocateCode& request, Descriptors& /*unused*/) {
  return CodeLocated{code::locate_sites(request.job)};
}

bool send_reply(std::uint64_t id, Reply reply, const Descriptors& descriptors = {}) {
  return send_packet(kChildSocket, encode(Numbered<Reply>{id, std::move(reply)}), descriptors);
}

void answer(const Numbered<Request>& request, Descriptors descriptors) {
  try {
    Reply reply = std::visit([&](const auto& r) { return serve(r, descriptors); }, request.body);
    if (!send_reply(request.id, std::move(reply), descriptors)) throw Error(errno_text(errno));
  } catch (const OverLimit& failure) {
    send_reply(request.id, Failed{.reason = failure.what(), .over_limit = true});
  } catch (const std::exception& failure) {
    send_reply(request.id, Failed{failure.what()});
  }
}

// Requests that run in processes of their own, which reply for themselves unless they die.
class Jobs {
 public:
  void start(const Numbered<Request>& request, Descriptors descriptors) {
    const pid_t pid = ::fork();
    if (pid == 0) {
      limit_lifetime(needs_network(request.body) ? kFetchingJobTime : kJobTime);
      answer(request, std::move(descriptors));
      ::_exit(0);
    }
    if (pid < 0) {
      send_reply(request.id, Failed{"cannot start a process: " + errno_text(errno)});
    } else {
      requests_[pid] = request.id;
    }
  }

  void reap() {
    int status = 0;
    for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG)) > 0;) {
      const auto job = requests_.extract(pid);
      if (job && status != 0) send_reply(job.mapped(), Failed{describe_end(status), true});
    }
  }

 private:
  std::map<pid_t, std::uint64_t> requests_;
};

// Starting has touched pages of libraries that only parsers use.
void release_library_pages() {
  const auto release = [](dl_phdr_info* library, std::size_t /*size*/, void* /*data*/) {
    const auto page = static_cast<std::uint64_t>(::getpagesize());
    for (const auto& segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
      if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) != 0) continue;
      const std::uint64_t start = library->dlpi_addr + segment.p_vaddr;
      // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
      ::madvise(reinterpret_cast<void*>(start / page * page), segment.p_memsz, MADV_DONTNEED);
    }
    return 0;
  };
  ::dl_iterate_phdr(release, nullptr);
}

bool can_parse() {
  try {
    run_in_sandbox({}, [](int /*output*/) {});
  } catch (const std::exception& failure) {
    // Any other failure may pass, and is reported with each file that it affects.
    return dynamic_cast<const StillRoot*>(&failure) == nullptr;
  }
  return true;
}

void prepare_helper() {
  ::prctl(PR_SET_NAME, "kheatd-files");
  if (!close_all_but(std::array{kChildSocket})) {
    throw Error("cannot close descriptors", errno_text(errno));
  }
  // When memory runs out, a parser is a better victim than the daemon.
  const UniqueFd score(::open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC));
  std::ignore = ::write(score.get(), "1000", 4);
}

UniqueFd watch_for_ended_jobs() {
  sigset_t signals;
  ::sigemptyset(&signals);
  ::sigaddset(&signals, SIGCHLD);
  ::pthread_sigmask(SIG_SETMASK, &signals, nullptr);
  return UniqueFd(::signalfd(-1, &signals, SFD_CLOEXEC));
}

int serve_daemon() {
  prepare_helper();
  const Started started{can_parse()};
  release_library_pages();
  const UniqueFd ended = watch_for_ended_jobs();
  if (!send_reply(0, started)) {
    if (errno != EBADF && errno != ENOTSOCK) return 2;
    throw Error("kheat-helper is for kheatd's use only", "it was given no socket", "run kheatd");
  }
  Jobs jobs;
  std::array<pollfd, 2> watched{{{kChildSocket, POLLIN}, {ended.get(), POLLIN}}};
  while (TEMP_FAILURE_RETRY(::poll(watched.data(), watched.size(), -1)) > 0) {
    signalfd_siginfo signal{};
    if (watched[1].revents != 0 && ::read(ended.get(), &signal, sizeof signal) > 0) jobs.reap();
    if (watched[0].revents == 0) continue;
    auto packet = receive_packet(kChildSocket);
    const auto request = packet ? decode_request(packet->bytes) : std::nullopt;
    if (!request) return 0;
    if (runs_apart(request->body)) {
      jobs.start(*request, std::move(packet->descriptors));
    } else {
      answer(*request, std::move(packet->descriptors));
    }
  }
  return 1;
}

}  // namespace
}  // namespace kheat::user

int main() {
  try {
    return kheat::user::serve_daemon();
  } catch (const kheat::Error& error) {
    static_cast<void>(std::fputs(error.describe().c_str(), stderr));
    return 2;
  }
}
