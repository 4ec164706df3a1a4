#include "daemon/server/query_pool.h"

#include <fmt/core.h>
#include <malloc.h>
#include <pthread.h>

#include <algorithm>
#include <system_error>

#include "common/version.h"
#include "daemon/base/log.h"

namespace kheat {
namespace {

// Work that takes this long has used enough memory to be worth handing back.
constexpr Nanos kHeavyWork = 50 * kMillisecond;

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

QueryPool::QueryPool(std::size_t threads) : thread_limit_(threads) {
  running_.reserve(threads);
  threads_.reserve(threads);
  out_of_memory_error();
}

bool QueryPool::is_running(const Call& call) const {
  return std::find(running_.begin(), running_.end(), call.client()) != running_.end();
}

void QueryPool::add(const std::string& type, RawHandler handler) {
  handlers_[type] = std::move(handler);
}

void QueryPool::handle(const std::string& type, const std::string& request, CallPtr call) const {
  const auto found = handlers_.find(type);
  if (found == handlers_.end()) {
    throw Error(fmt::format("kheatd cannot answer a \"{}\"", type.substr(0, 200)),
                fmt::format("version {} does not know that request", version()),
                "if kheat is newer, upgrade kheatd and restart it");
  }
  found->second(request, std::move(call));
}

void QueryPool::post(CallPtr call, std::function<void()> work) {
  std::unique_lock lock(mutex_);
  if (stopped_) return;
  const bool can_start = !is_running(*call);
  tasks_.emplace_back();
  tasks_.back() = {std::move(call), std::move(work)};
  if (!can_start) return;
  const auto waiting = std::count_if(tasks_.begin(), tasks_.end(),
                                     [this](const Task& task) { return !is_running(*task.call); });
  if (running_.size() + static_cast<std::size_t>(waiting) > threads_.size() &&
      threads_.size() < thread_limit_) {
    try {
      threads_.emplace_back([this] { serve(); });
    } catch (const std::system_error& error) {
      log::warning("cannot start a query thread: {}", error.what());
      if (threads_.empty()) {
        const Task refused = std::move(tasks_.back());
        tasks_.pop_back();
        lock.unlock();
        return refused.call->fail(out_of_memory_error());
      }
    }
  }
  posted_.notify_one();
}

std::deque<QueryPool::Task>::iterator QueryPool::runnable() {
  return std::find_if(tasks_.begin(), tasks_.end(),
                      [this](const Task& task) { return !is_running(*task.call); });
}

void QueryPool::serve() {
  pthread_setname_np(pthread_self(), "kheatd-query");
  std::unique_lock lock(mutex_);
  while (true) {
    posted_.wait(lock, [this] { return stopped_ || runnable() != tasks_.end(); });
    if (stopped_) return;
    const auto next = runnable();
    Task task = std::move(*next);
    tasks_.erase(next);
    const void* client = task.call->client();
    running_.push_back(client);

    lock.unlock();
    const MonoTime began = mono_now();
    const bool went_well = run(std::move(task));
    if (mono_now() - began > kHeavyWork) malloc_trim(0);
    lock.lock();

    std::erase(running_, client);
    ++(went_well ? done_ : failed_);
    // The client's other work goes behind that of everyone who waited meanwhile.
    std::stable_partition(tasks_.begin(), tasks_.end(),
                          [client](const Task& other) { return other.call->client() != client; });
    if (tasks_.size() > 1) posted_.notify_one();
  }
}

bool QueryPool::run(Task task) {
  const Task owned = std::move(task);
  try {
    return owned.call->cancelled() || run_reporting_errors(owned.work, *owned.call);
  } catch (const std::bad_alloc&) {
    owned.call->fail(out_of_memory_error());
    return false;
  }
}

void QueryPool::stop() {
  std::deque<Task> dropped;
  std::vector<std::thread> threads;
  {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
    dropped.swap(tasks_);
    threads.swap(threads_);
  }
  posted_.notify_all();
  for (std::thread& thread : threads) thread.join();
  handlers_.clear();
}

void QueryPool::report(Health& health) const {
  const std::lock_guard lock(mutex_);
  health.counters["queries.done"] = done_;
  health.counters["queries.failed"] = failed_;
  health.counters["queries.waiting"] = tasks_.size();
  health.counters["queries.threads"] = threads_.size();
}

}  // namespace kheat
