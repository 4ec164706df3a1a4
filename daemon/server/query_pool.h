#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "daemon/base/memory_meter.h"
#include "daemon/model/health.h"
#include "daemon/server/call.h"

namespace kheat {

inline constexpr std::uint64_t kUsualQueryMemory = 256'000'000;

// Runs handlers and queries on threads that start when they are first needed. Any thread.
//
// Work waits only for its own lane (lane.h), and for earlier work of its own client, which runs in
// order and so cannot crowd out another's. The servers' limits on open calls bound the queue.
//
// The lanes that scan divide one memory budget. A query that outgrows its lane's part is given up,
// and starts again in the dear lane. One that outgrows that starts again there alone. If it still
// does not fit, it is refused. So no query ever waits while it holds memory.
class QueryPool : public Router {
 public:
  // No dear query starts while clients have yet to read this much.
  static constexpr std::int64_t kMostUnsentBytes = 32 << 20;

  QueryPool();
  ~QueryPool() override { stop(); }

  void set_memory(std::uint64_t bytes);

  // Runs the handler for this type of request, on the caller's thread.
  void handle(const std::string& type, const std::string& request, CallPtr call) const;

  void post(CallPtr call, std::function<void()> work) override;
  void proceed(CallPtr call, Lane lane, std::function<void()> work) override;

  // Servers say how the answers that wait for their clients grow and shrink.
  void add_unsent(std::int64_t bytes);

  // Waits for the work that is running. Drops the rest, and any that is posted later.
  void stop();

  void report(Health& health) const;

 protected:
  void add(const std::string& type, RawHandler handler) override;

 private:
  struct Task {
    CallPtr call;
    std::function<void()> work;
    Lane lane = Lane::prompt;
    bool alone = false;  // in its lane
  };

  struct Client {
    const void* id = nullptr;  // Call::client()
    std::deque<Task> tasks;
    bool running = false;
  };
  using Clients = std::list<Client>;

  struct LaneState {
    std::size_t running = 0;
    bool taken_alone = false;
    MemoryBudget memory;
  };

  enum class Outcome : std::uint8_t { done, failed, over_budget };

  LaneState& state_of(Lane lane) { return lanes_.at(static_cast<std::size_t>(lane)); }
  void enqueue(Task task, bool first);
  Clients::iterator next_client();
  bool wake_a_thread();
  void serve();
  void run_next(Clients::iterator client, std::unique_lock<std::mutex>& lock);
  Outcome run(const Task& task);
  Error refusal() const;

  std::map<std::string, RawHandler> handlers_;
  std::atomic<std::uint64_t> memory_ = 0;
  std::atomic<std::uint64_t> most_memory_ = 0;
  std::atomic<std::int64_t> unsent_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable posted_;
  Clients clients_;  // those with work, in the order of their turns
  std::array<LaneState, kLaneCount> lanes_;
  std::vector<std::thread> threads_;
  std::size_t busy_threads_ = 0;
  bool stopped_ = false;
  std::uint64_t done_ = 0;
  std::uint64_t failed_ = 0;
  std::uint64_t restarted_ = 0;
  std::uint64_t refused_ = 0;
  std::optional<MonoTime> last_refusal_;
};

}  // namespace kheat
