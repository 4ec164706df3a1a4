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

// The thread pool that runs request handlers and queries.
//
// Requests differ widely in cost: `status` reads a few counters, while a tree of a week's history
// scans every stack in it. One FIFO queue would make health checks wait behind such scans, and let
// one client take every thread. Nor is a query's memory known in advance, and the daemon must not
// grow at the host's expense. The pool therefore schedules by three rules:
//
// - Lanes (lane.h). Each lane has its own limit on threads, so cheap work never queues behind
//   expensive work. A request starts in the prompt lane, and proceed() moves it to another.
// - Round robin between clients. A client's tasks run in order, one at a time, and after each task
//   the client goes to the back of the queue.
// - Abort and retry on memory. The lanes that scan divide one budget, which a MemoryMeter enforces.
//   A query that exceeds its lane's share is aborted and restarted in the dear lane. If it exceeds
//   that share too, it is restarted with the dear lane to itself, and if it still does not fit, it
//   is refused. No query waits for memory while holding some, so queries cannot deadlock on it.
//
// Threads: handlers are added before the servers start. After that any thread may call any method,
// except that a task must not call stop(). One mutex guards the queue, and tasks run without it.
// Workers are shared by all lanes, start on demand and live until stop(); there are at most as many
// as the lanes' limits add up to.
//
// Costs: queueing or picking a task is linear in the number of clients that have work. A query runs
// at most three times. The pool does not bound its queue; the servers' limits on open calls do.
class QueryPool : public Router {
 public:
  // No query starts in the dear lane while more than this many bytes of answers wait to be sent.
  static constexpr std::int64_t kMostUnsentBytes = 32 << 20;

  QueryPool();
  ~QueryPool() override { stop(); }

  void set_memory(std::uint64_t bytes);

  // Runs the handler for this type of request, on the caller's thread.
  void handle(const std::string& type, const std::string& request, CallPtr call) const;

  void post(CallPtr call, std::function<void()> work) override;
  void proceed(CallPtr call, Lane lane, std::function<void()> work) override;

  // Servers report here each change, up or down, in the bytes of answers that wait to be sent.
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
    bool alone = false;  // needs its lane to itself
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
  Clients clients_;  // the clients that have work, in round-robin order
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
