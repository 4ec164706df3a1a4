#include "daemon/kernel/events/unload_watch.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/fanotify.h>

#include <array>
#include <cerrno>
#include <utility>

#include "common/error.h"
#include "daemon/base/files.h"

namespace kheat {
namespace {

bool may_unload(pid_t process) {
  const std::string name = read_file(fmt::format("/proc/{}/comm", process)).value_or("");
  return name == "rmmod\n" || name == "modprobe\n";
}

}  // namespace

UnloadWatch::UnloadWatch(const std::string& module, std::function<void()> let_go)
    : let_go_(std::move(let_go)), stop_(::eventfd(0, EFD_CLOEXEC)) {
  const std::string use_count = fmt::format("/sys/module/{}/refcnt", module);
  openings_.reset(
      ::fanotify_init(FAN_CLASS_CONTENT | FAN_CLOEXEC | FAN_NONBLOCK, O_RDONLY | O_CLOEXEC));
  if (!stop_ || !openings_ ||
      ::fanotify_mark(openings_.get(), FAN_MARK_ADD, FAN_OPEN_PERM, AT_FDCWD, use_count.c_str()) !=
          0) {
    throw Error(fmt::format("the module {} cannot be removed while its tracepoint is on", module),
                "fanotify: " + errno_text(errno));
  }
  thread_ = std::thread([this] { serve(); });
}

UnloadWatch::~UnloadWatch() {
  ::eventfd_write(stop_.get(), 1);
  thread_.join();
}

void UnloadWatch::serve() const {
  ::pthread_setname_np(::pthread_self(), "kheatd-unloads");
  std::array watched{pollfd{openings_.get(), POLLIN}, pollfd{stop_.get(), POLLIN}};
  while (watched[1].revents == 0) {
    fanotify_event_metadata opening{};
    if (::poll(watched.data(), watched.size(), -1) <= 0 ||
        ::read(openings_.get(), &opening, sizeof(opening)) != sizeof(opening) || opening.fd < 0) {
      continue;
    }
    const UniqueFd file(opening.fd);
    if (may_unload(opening.pid)) let_go_();
    const fanotify_response allow{opening.fd, FAN_ALLOW};
    // It fails only if the reader has been killed meanwhile.
    static_cast<void>(::write(openings_.get(), &allow, sizeof(allow)) < 0);
  }
}

}  // namespace kheat
