#include "daemon/server/query_pool.h"

#include <fmt/format.h>
#include <pthread.h>

#include <algorithm>
#include <utility>

#include "common/text.h"
#include "common/version.h"
#include "daemon/base/allocator.h"
#include "daemon/base/log.h"

namespace kheat {
namespace {

// A task that runs this long has probably freed enough memory to be worth a trim_heap().
constexpr Nanos kHeavyWork = 50 * kMillisecond;

// `status` reports a refused query for this long.
constexpr Nanos kRefusalShownFor = 10 * kMinute;

struct LaneLimits {
  std::size_t threads;
  std::uint64_t eighths;  // of the memory budget; 0: it is not metered
};

// Indexed by Lane.
constexpr std::array<LaneLimits, kLaneCount> kLaneLimits{{{4, 0}, {1, 2}, {2, 1}, {2, 5}, {1, 0}}};

const LaneLimits& limits_of(Lane lane) { return kLaneLimits.at(static_cast<std::size_t>(lane)); }

bool run_reporting_errors(const std::function<void()>& work, Call& call) {
  try {
    work();
    return true;
  } catch (const Error& error) {
    call.fail(error);
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    log::error("a query failed: {}", error.what());
    call.fail(Error("kheatd cannot answer", error.what()));
  }
  return false;
}

}  // namespace

const Error& out_of_memory_error() {
  static const Error kError("kheatd cannot answer", "it ran out of memory",
                            "ask about a shorter range, or add a filter");
  return kError;
}

QueryPool::QueryPool() {
  set_memory(kUsualQueryMemory);
  out_of_memory_error();
}

void QueryPool::set_memory(std::uint64_t bytes) {
  memory_ = bytes;
  for (std::size_t lane = 0; lane < kLaneCount; ++lane) {
    lanes_.at(lane).memory.set_limit(bytes / 8 * kLaneLimits.at(lane).eighths);
  }
}

void QueryPool::add(const std::string& type, RawHandler handler) {
  handlers_[type] = std::move(handler);
}

void QueryPool::handle(const std::string& type, const std::string& request, CallPtr call) const {
  const auto found = handlers_.find(type);
  if (found == handlers_.end()) {
    throw Error(fmt::format("kheatd cannot answer a {}", in_quotes(type)),
                fmt::format("version {} does not know that request", version()),
                "if kheat is newer, upgrade kheatd and restart it");
  }
  found->second(request, std::move(call));
}

void QueryPool::post(CallPtr call, std::function<void()> work) {
  enqueue({std::move(call), std::move(work)}, false);
}

void QueryPool::proceed(CallPtr call, Lane lane, std::function<void()> work) {
  enqueue({std::move(call), std::move(work), lane}, true);
}

void QueryPool::add_unsent(std::int64_t bytes) {
  const std::int64_t before = unsent_.fetch_add(bytes);
  if (before <= kMostUnsentBytes || before + bytes > kMostUnsentBytes) return;
  const std::lock_guard lock(mutex_);
  wake_a_thread();
}

// Destroying a task can end its call, which may call back into the pool. So no task is destroyed
// while the mutex is held.
void QueryPool::enqueue(Task task, bool first) {
  std::unique_lock lock(mutex_);
  if (stopped_) return;
  const void* id = task.call->client();
  auto client = std::find_if(clients_.begin(), clients_.end(),
                             [id](const Client& other) { return other.id == id; });
  if (client == clients_.end()) client = clients_.insert(client, {id});
  Task& queued = first ? client->tasks.emplace_front() : client->tasks.emplace_back();
  queued = std::move(task);
  if (wake_a_thread()) return;
  task = std::move(queued);
  first ? client->tasks.pop_front() : client->tasks.pop_back();
  lock.unlock();
  task.call->fail(out_of_memory_error());
}

// The first client whose next task can start. A task that waits to have the dear lane to itself
// blocks the dear tasks behind it, so that they cannot starve it.
QueryPool::Clients::iterator QueryPool::next_client() {
  bool dear_is_closed = unsent_ > kMostUnsentBytes;
  return std::find_if(clients_.begin(), clients_.end(), [&](Client& client) {
    if (client.running || client.tasks.empty()) return false;
    Task& task = client.tasks.front();
    // A cancelled task only needs to be destroyed, so it does not wait for a scanning lane.
    if (task.call->cancelled()) {
      task.lane = Lane::prompt;
      task.alone = false;
    }
    if (task.lane == Lane::dear && std::exchange(dear_is_closed, dear_is_closed || task.alone)) {
      return false;
    }
    const LaneState& lane = state_of(task.lane);
    return !lane.taken_alone && lane.running < (task.alone ? 1 : limits_of(task.lane).threads);
  });
}

// False if a task is ready, but the pool has no thread and cannot start one.
bool QueryPool::wake_a_thread() {
  if (stopped_ || next_client() == clients_.end()) return true;
  if (busy_threads_ < threads_.size()) {
    posted_.notify_one();
    return true;
  }
  try {
    threads_.emplace_back([this] { serve(); });
  } catch (const std::exception&) {
    // The task waits for an existing thread, if there is one.
    return !threads_.empty();
  }
  return true;
}

void QueryPool::serve() {
  pthread_setname_np(pthread_self(), "kheatd-query");
  std::unique_lock lock(mutex_);
  while (!stopped_) {
    if (const auto client = next_client(); client != clients_.end()) {
      run_next(client, lock);
    } else {
      posted_.wait(lock);
    }
  }
}

void QueryPool::run_next(Clients::iterator client, std::unique_lock<std::mutex>& lock) {
  Task task = std::move(client->tasks.front());
  client->tasks.pop_front();
  LaneState& lane = state_of(task.lane);
  client->running = true;
  lane.taken_alone = task.alone;
  ++lane.running;
  ++busy_threads_;
  wake_a_thread();

  lock.unlock();
  const MonoTime began = mono_now();
  const bool was_alone = task.alone;
  const Outcome outcome = run(task);
  if (outcome == Outcome::over_budget && !was_alone) {
    const CallPtr call = task.call;
    try {
      enqueue({call, std::move(task.work), Lane::dear, task.lane == Lane::dear}, true);
    } catch (const std::bad_alloc&) {
      call->fail(out_of_memory_error());
    }
  }
  // Frees the work's captured state before the call ends.
  task.work = nullptr;
  task.call = nullptr;
  if (mono_now() - began > kHeavyWork) trim_heap();
  lock.lock();

  client->running = lane.taken_alone = false;
  --lane.running;
  --busy_threads_;
  if (outcome != Outcome::over_budget) {
    ++(outcome == Outcome::done ? done_ : failed_);
  } else if (was_alone) {
    ++refused_;
    last_refusal_ = mono_now();
  } else {
    ++restarted_;
  }
  // The client's other work goes behind that of everyone who waited meanwhile.
  clients_.splice(clients_.end(), clients_, client);
  if (client->tasks.empty()) clients_.erase(client);
}

QueryPool::Outcome QueryPool::run(const Task& task) {
  if (task.call->cancelled()) return Outcome::done;
  try {
    try {
      std::optional<MemoryMeter> meter;
      if (limits_of(task.lane).eighths != 0) meter.emplace(state_of(task.lane).memory);
      const bool went_well = run_reporting_errors(task.work, *task.call);
      if (meter) most_memory_ = std::max(most_memory_.load(), meter->peak());
      return went_well ? Outcome::done : Outcome::failed;
    } catch (const OverBudget&) {
      if (task.alone) task.call->fail(refusal());
      return Outcome::over_budget;
    }
  } catch (const std::bad_alloc&) {
    task.call->fail(out_of_memory_error());
    return Outcome::failed;
  }
}

Error QueryPool::refusal() const {
  const std::uint64_t megabytes = memory_ / 1'000'000;
  return Error(
      "the answer takes too much memory",
      fmt::format("one query may have {} MB of the {} MB that queries.memory allows",
                  megabytes * limits_of(Lane::dear).eighths / 8, megabytes),
      "narrow it with --limit, a filter or a shorter range; or save the range with kheat record "
      "and ask the file; or raise queries.memory");
}

void QueryPool::stop() {
  Clients dropped;
  std::vector<std::thread> threads;
  {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
    threads.swap(threads_);
  }
  posted_.notify_all();
  for (std::thread& thread : threads) thread.join();
  {
    const std::lock_guard lock(mutex_);
    dropped.swap(clients_);
  }
  dropped.clear();
  handlers_.clear();
}

void QueryPool::report(Health& health) const {
  const std::lock_guard lock(mutex_);
  std::uint64_t waiting = 0;
  for (const Client& client : clients_) waiting += client.tasks.size();
  std::uint64_t in_use = 0;
  for (const LaneState& lane : lanes_) in_use += lane.memory.used();
  health.counters["queries.done"] = done_;
  health.counters["queries.failed"] = failed_ + refused_;
  health.counters["queries.refused"] = refused_;
  health.counters["queries.restarted"] = restarted_;
  health.counters["queries.waiting"] = waiting;
  health.counters["queries.threads"] = threads_.size();
  health.counters["queries.memory_bytes"] = in_use;
  health.counters["queries.largest_bytes"] = most_memory_;
  // Reported as a feature that is off, not as a problem: the client got an error, and the daemon is
  // still healthy.
  if (last_refusal_ && mono_now() - *last_refusal_ < kRefusalShownFor) {
    health.features.push_back(
        {"large_queries", false,
         fmt::format("a query was refused {} ago, for it took too much memory",
                     format_duration(std::max(mono_now() - *last_refusal_, kSecond))),
         fmt::format("ask for less, or raise queries.memory from {} MB", memory_ / 1'000'000)});
  }
}

}  // namespace kheat
