#pragma once

#include <functional>
#include <list>
#include <memory>
#include <vector>

#include "common/time.h"

namespace boost::asio {
class io_context;
}

namespace kheat {

// The main thread's loop, which moves bytes and keeps time. What runs on it must not block.
// post(), after() and stop() may be called from any thread.
class EventLoop {
 public:
  EventLoop();
  ~EventLoop();

  // Returns after stop().
  void run();
  void stop();

  void post(std::function<void()> work);
  void after(Nanos delay, std::function<void()> work);

  // Calls `ready`, which must read from it, whenever the descriptor is readable. It stays the
  // caller's.
  void watch(int fd, std::function<void()> ready);

  // A handler that runs out of memory may not have asked for its next event. After that, the loop
  // calls every `restart`, which starts its waits afresh, until all of them succeed.
  void after_out_of_memory(std::function<void()> restart);

  boost::asio::io_context& context() { return *context_; }

 private:
  struct Watch;

  std::unique_ptr<boost::asio::io_context> context_;
  std::list<Watch> watches_;
  std::vector<std::function<void()>> restarts_;
};

}  // namespace kheat
