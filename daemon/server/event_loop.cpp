#include "daemon/server/event_loop.h"

#include <fcntl.h>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/basic_stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

#include "daemon/base/log.h"

namespace kheat {
namespace {

using WatchedDescriptor = boost::asio::posix::basic_stream_descriptor<>;

void keep_watching(const std::shared_ptr<WatchedDescriptor>& descriptor,
                   std::function<void()> ready) {
  descriptor->async_wait(WatchedDescriptor::wait_read,
                         [descriptor, ready = std::move(ready)](boost::system::error_code error) {
                           if (error) return;
                           keep_watching(descriptor, ready);
                           ready();
                         });
}

}  // namespace

EventLoop::EventLoop() : context_(std::make_unique<boost::asio::io_context>(1)) {}
EventLoop::~EventLoop() = default;

void EventLoop::run() {
  const auto busy = boost::asio::make_work_guard(*context_);
  while (!context_->stopped()) {
    try {
      context_->run();
    } catch (const std::bad_alloc&) {
      log::write(log::Level::error, "out of memory while serving a client");
    }
  }
}

void EventLoop::stop() { context_->stop(); }

void EventLoop::post(std::function<void()> work) { boost::asio::post(*context_, std::move(work)); }

void EventLoop::after(Nanos delay, std::function<void()> work) {
  auto timer =
      std::make_shared<boost::asio::steady_timer>(*context_, std::chrono::nanoseconds(delay));
  timer->async_wait([timer, work = std::move(work)](boost::system::error_code error) {
    if (!error) work();
  });
}

void EventLoop::watch(int fd, std::function<void()> ready) {
  keep_watching(std::make_shared<WatchedDescriptor>(*context_, fcntl(fd, F_DUPFD_CLOEXEC, 0)),
                std::move(ready));
}

}  // namespace kheat
