#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "daemon/model/health.h"
#include "daemon/server/call.h"

namespace kheat {

// Runs handlers on a few threads, which start when they are first needed. One client's work runs
// in order on one thread at a time, so it cannot crowd out another's. The servers' limits on open
// calls bound the queue. Any thread.
class QueryPool : public Router {
 public:
  explicit QueryPool(std::size_t threads = 4);
  ~QueryPool() override { stop(); }

  // Runs the handler for this type of request, on the caller's thread.
  void handle(const std::string& type, const std::string& request, CallPtr call) const;

  void post(CallPtr call, std::function<void()> work) override;

  // Waits for the work that is running. Drops the rest, and any that is posted later.
  void stop();

  void report(Health& health) const;

 protected:
  void add(const std::string& type, RawHandler handler) override;

 private:
  struct Task {
    CallPtr call;
    std::function<void()> work;
  };

  void serve();
  bool is_running(const Call& call) const;
  std::deque<Task>::iterator runnable();
  static bool run(Task task);

  const std::size_t thread_limit_;
  std::map<std::string, RawHandler> handlers_;

  mutable std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<Task> tasks_;
  std::vector<const void*> running_;  // by Call::client(); never reallocated
  std::vector<std::thread> threads_;
  bool stopped_ = false;
  std::uint64_t done_ = 0;
  std::uint64_t failed_ = 0;
};

}  // namespace kheat
