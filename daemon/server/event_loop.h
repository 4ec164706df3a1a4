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

// The main thread's loop, which does socket I/O and runs timers. What runs on it must not block.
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

  // Calls `ready` whenever `fd` is readable; `ready` must read from it. The caller keeps ownership
  // of `fd`.
  void watch(int fd, std::function<void()> ready);

  // A handler that throws bad_alloc may not have re-armed its asynchronous wait. The loop then
  // calls every `restart`, which must re-arm its owner's waits, and repeats that until none throws.
  void after_out_of_memory(std::function<void()> restart);

  boost::asio::io_context& context() { return *context_; }

 private:
  struct Watch;

  std::unique_ptr<boost::asio::io_context> context_;
  std::list<Watch> watches_;
  std::vector<std::function<void()>> restarts_;
};

}  // namespace kheat
