#include "daemon/push/pushes.h"

#include <fmt/format.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <thread>

#include "common/error.h"
#include "daemon/base/allocator.h"
#include "daemon/base/hash.h"
#include "daemon/base/log.h"
#include "daemon/push/pusher.h"
#include "daemon/store/history/redating.h"

namespace kheat {
namespace {

constexpr Nanos kPatienceAtStop = 3 * kSecond;

// Two pushes may share an address, and even a URL, as for two tenants.
std::vector<Pusher::Target> targets_of(const std::vector<PushOptions>& wanted) {
  std::map<std::string, unsigned> urls;
  std::map<std::string, unsigned> addresses;
  std::vector<Pusher::Target> targets;
  for (const PushOptions& options : wanted) {
    const std::string url = otlp_profiles_url(options.endpoint.url);
    std::string address = address_of(options.endpoint);
    if (const unsigned nth = ++addresses[address]; nth > 1) address += fmt::format("#{}", nth);
    targets.push_back({options, mix_into(std::hash<std::string>()(url), ++urls[url]), address});
  }
  return targets;
}

}  // namespace

// A pusher and its thread, which starts with the first target.
class Pushes::Worker {
 public:
  Worker(const Store& store, std::size_t slot, const std::string& path, PushQueue queue,
         std::size_t redatings)
      : slot_(slot),
        stop_(eventfd(0, EFD_CLOEXEC)),
        pusher_({store, path,
                 [this](const Endpoint& endpoint, const PostRequest& request) {
                   PostOutcome outcome = post(endpoint, request, stop_.get());
                   if (cancelled_ && outcome.failure && outcome.status == 0) {
                     outcome.failure->reason = "the attempt was cut short by a stop or a reload";
                   }
                   return outcome;
                 },
                 [this] { return cancelled_.load(); }},
                queue, redatings) {
    target_.key = queue.key;
  }

  ~Worker() {
    cancelled_ = true;
    eventfd_write(stop_.get(), 1);
    finish();
    if (thread_.joinable()) thread_.join();
  }

  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  std::size_t slot() const { return slot_; }
  std::uint64_t key() const { return target_.key; }

  // The thread takes a new target only between attempts.
  PushProgress progress() const {
    PushProgress progress = pusher_.progress();
    const std::lock_guard lock(mutex_);
    progress.address = target_.address;
    progress.interval = target_.options.interval;
    return progress;
  }

  void aim_at(const Pusher::Target& target) {
    const std::lock_guard lock(mutex_);
    if (std::exchange(target_, target) == target) return;
    if (thread_.joinable()) {
      retargeted_ = true;
      changed_.notify_all();
      return;
    }
    pusher_.aim_at(target);
    thread_ = std::thread([this] { run(); });
    pthread_setname_np(thread_.native_handle(), "kheat-push");
  }

  void finish() {
    const std::lock_guard lock(mutex_);
    finishing_ = true;
    changed_.notify_all();
  }

  void wait_until_finished(MonoTime deadline) {
    std::unique_lock lock(mutex_);
    changed_.wait_until(lock, deadline, [this] { return finished_ || !thread_.joinable(); });
  }

 private:
  // Returns how long to wait, which keeps the thread to a tenth of a CPU.
  Nanos paced_step() {
    constexpr Nanos kWorthTrimming = 50 * kMillisecond;
    const Nanos before = read_clock(CLOCK_THREAD_CPUTIME_ID);
    const Nanos wait = pusher_.step();
    const Nanos cpu = read_clock(CLOCK_THREAD_CPUTIME_ID) - before;
    if (cpu >= kWorthTrimming) trim_heap();
    return std::max(wait, 9 * cpu);
  }

  void run() {
    std::unique_lock lock(mutex_);
    while (!finishing_) {
      if (std::exchange(retargeted_, false)) pusher_.aim_at(target_);
      lock.unlock();
      const Nanos wait = paced_step();
      lock.lock();
      changed_.wait_for(lock, wait, [this] { return finishing_ || retargeted_; });
    }
    lock.unlock();
    if (!cancelled_) pusher_.finish();
    lock.lock();
    finished_ = true;
    changed_.notify_all();
  }

  const std::size_t slot_;
  const UniqueFd stop_;
  std::atomic<bool> cancelled_ = false;
  Pusher pusher_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  Pusher::Target target_;  // only the main thread changes it
  bool retargeted_ = false;
  bool finishing_ = false;
  bool finished_ = false;
  std::thread thread_;
};

Pushes::Pushes(const Store& store, std::string state_dir)
    : store_(store), state_dir_(std::move(state_dir)) {
  const std::vector<Redating> redatings = store_.redatings();
  const WallTime run_starts = std::max(store_.extent().value_or(TimeRange{}).to, wall_now());
  for (std::size_t slot = 1; slot <= kMostPushes && !state_dir_.empty(); ++slot) {
    try {
      std::optional<PushQueue> queue = load_push_queue(path_of(slot));
      if (!queue) continue;
      for (const Redating& redating : redatings) queue->redate(redating);
      // A crash loses history's last seconds, which may have been sent. If the clock has also gone
      // back, new windows take their times.
      queue->read_until = std::min(queue->read_until, run_starts);
      workers_.push_back(
          std::make_unique<Worker>(store_, slot, path_of(slot), *queue, redatings.size()));
    } catch (const Error& error) {
      log::error("{}: {}; its push starts again from now", error.what(), error.cause());
      lost_queues_.emplace_back(kHour).note(
          fmt::format("A push has lost its place, and skips what it had not sent by {}: {}: {}. "
                      "Check the disk.",
                      format_rfc3339(round_down(run_starts, kSecond)), error.what(), error.cause()),
          mono_now());
      ::unlink(path_of(slot).c_str());
    }
  }
}

Pushes::~Pushes() {
  for (const auto& worker : workers_) worker->finish();
  const MonoTime deadline = mono_now() + kPatienceAtStop;
  for (const auto& worker : workers_) worker->wait_until_finished(deadline);
}

void Pushes::configure(const std::vector<PushOptions>& wanted) {
  const std::vector<Pusher::Target> targets = targets_of(wanted);
  std::unique_lock lock(mutex_);
  std::vector<std::unique_ptr<Worker>> old = std::exchange(workers_, {});
  workers_.resize(targets.size());
  for (const bool same_url : {true, false}) {
    for (std::size_t i = 0; i < targets.size(); ++i) {
      for (std::unique_ptr<Worker>& worker : old) {
        if (workers_[i] || !worker || (same_url && worker->key() != targets[i].key)) continue;
        workers_[i] = std::move(worker);
      }
    }
  }
  for (std::size_t i = 0, slot = 1; i < targets.size(); ++i) {
    const auto has_slot = [&](const auto& worker) { return worker && worker->slot() == slot; };
    while (std::ranges::any_of(workers_, has_slot)) ++slot;
    if (!workers_[i]) workers_[i] = new_worker(slot);
    workers_[i]->aim_at(targets[i]);
  }
  lock.unlock();
  for (std::unique_ptr<Worker>& worker : old) {
    if (!worker) continue;
    const std::string path = path_of(worker->slot());
    worker.reset();
    if (!path.empty()) ::unlink(path.c_str());
  }
}

std::vector<PushProgress> Pushes::progress() const {
  const std::lock_guard lock(mutex_);
  std::vector<PushProgress> all;
  all.reserve(workers_.size());
  for (const auto& worker : workers_) all.push_back(worker->progress());
  return all;
}

void Pushes::report(Health& health, MonoTime now) const {
  for (const PushProgress& push : progress()) push.report(health, now);
  for (const RecentProblem& problem : lost_queues_) problem.report(health, now);
}

std::unique_ptr<Pushes::Worker> Pushes::new_worker(std::size_t slot) const {
  const std::size_t redatings = store_.redatings().size();
  const PushQueue queue{.read_until = store_.extent().value_or(TimeRange{}).to};
  return std::make_unique<Worker>(store_, slot, path_of(slot), queue, redatings);
}

std::string Pushes::path_of(std::size_t slot) const {
  return state_dir_.empty() ? "" : fmt::format("{}/push-{}.queue", state_dir_, slot);
}

}  // namespace kheat
