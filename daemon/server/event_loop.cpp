#include "daemon/server/event_loop.h"

#include <fcntl.h>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/basic_stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <thread>

#include "daemon/base/log.h"

namespace kheat {

struct EventLoop::Watch {
  using Descriptor = boost::asio::posix::basic_stream_descriptor<>;

  void await() {
    descriptor.async_wait(Descriptor::wait_read, [this](boost::system::error_code error) {
      if (error) return;
      ready();
      await();
    });
  }

  Descriptor descriptor;
  std::function<void()> ready;
};

EventLoop::EventLoop() : context_(std::make_unique<boost::asio::io_context>(1)) {}
EventLoop::~EventLoop() = default;

void EventLoop::run() {
  const auto busy = boost::asio::make_work_guard(*context_);
  bool interrupted = false;
  while (!context_->stopped()) {
    try {
      if (interrupted) {
        for (const auto& restart : restarts_) restart();
        log::warning("memory ran out, so every client was dropped");
      }
      context_->run();
    } catch (const std::bad_alloc&) {
      if (std::exchange(interrupted, true)) {
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
      }
    }
  }
}

void EventLoop::after_out_of_memory(std::function<void()> restart) {
  restarts_.push_back(std::move(restart));
}

void EventLoop::stop() { context_->stop(); }

void EventLoop::post(std::function<void()> work) { boost::asio::post(*context_, std::move(work)); }

void EventLoop::after(Nanos delay, std::function<void()> work) {
  auto timer = std::make_shared<boost::asio::steady_timer>(*context_, delay);
  timer->async_wait([timer, work = std::move(work)](boost::system::error_code error) {
    if (!error) work();
  });
}

void EventLoop::watch(int fd, std::function<void()> ready) {
  watches_.push_back(
      {Watch::Descriptor(*context_, fcntl(fd, F_DUPFD_CLOEXEC, 0)), std::move(ready)});
  watches_.back().await();
  after_out_of_memory([&added = watches_.back()] {
    added.descriptor.cancel();
    added.await();
  });
}

}  // namespace kheat
