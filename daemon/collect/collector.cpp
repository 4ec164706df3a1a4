#include "daemon/collect/collector.h"

#include <fmt/format.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

#include "common/error.h"
#include "common/unique_fd.h"
#include "daemon/base/log.h"
#include "daemon/collect/pipeline.h"
#include "daemon/collect/side_band_pace.h"
#include "daemon/kernel/sampling/thread_priority.h"
#include "daemon/model/recent_problem.h"

namespace kheat {
namespace {

// The least time between cuts, which bounds the cost of a client that keeps asking for them.
constexpr Nanos kCutSpacing = 50 * kMillisecond;
// How soon the end of a hold on CPUs is noticed.
constexpr Nanos kHoldCheck = 50 * kMillisecond;
// A collector that is busy or stuck must not hold up whoever asks about it.
constexpr Nanos kPatienceForHealth = 200 * kMillisecond;
constexpr std::string_view kWatchedLive = "someone is watching live";

// Wakes the collector's thread, and brings it other threads' needs for a higher rate.
class WakeUp {
 public:
  WakeUp() : fd_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
    if (!fd_) throw Error("cannot create an event descriptor", errno_text(errno));
  }

  int fd() const { return fd_.get(); }
  void send() const { ::eventfd_write(fd_.get(), 1); }

  void send(RateNeed need) {
    const std::lock_guard lock(mutex_);
    if (need.level >= need_.level) need_ = std::move(need);
    send();
  }

  RateNeed take_need() {
    const std::lock_guard lock(mutex_);
    return std::exchange(need_, {});
  }

 private:
  UniqueFd fd_;
  std::mutex mutex_;
  RateNeed need_;
};

}  // namespace

// Decides what the collector's thread does next, and takes other threads' requests.
class Collector::Loop {
 public:
  struct Requests {
    std::uint32_t frequency = 0;
    bool auto_rate = false;
    std::weak_ptr<const void> watchers;  // they share one hold on the full rate
    std::optional<MonoTime> cut;         // when the latest was asked for
    std::vector<std::shared_ptr<Tracer>> tracers;
    bool stop = false;
    CpuChoice cpus;
    std::vector<std::weak_ptr<const std::set<unsigned>>> held_cpus;
    MonoTime choice_due = kForever;
  };

  Loop(const CollectorOptions& options, Sink sink)
      : sink_(std::move(sink)),
        pipeline_(options),
        sampler_maps_(pipeline_.feeds().sampler_maps()),
        requests_{
            .frequency = options.frequency, .auto_rate = options.auto_rate, .cpus = options.cpus} {
    if (options.pid) scope_map_ = sampler_maps_.fd("scope");
    publish_health();
    publish_rate();
    thread_ = std::thread([this] { run(); });
  }

  ~Loop() {
    request([](Requests& requests) { requests.stop = true; });
    thread_.join();
  }

  void request(const std::function<void(Requests&)>& change) {
    const std::lock_guard lock(mutex_);
    change(requests_);
    wake_->send();
  }

  std::optional<int> scope_map() const { return scope_map_; }
  BpfMaps sampler_maps() const { return sampler_maps_; }
  MonoTime last_progress() const { return last_progress_; }

  Nanos bpf_time() const { return bpf_time_; }
  const std::shared_ptr<WakeUp>& wake_up() const { return wake_; }

  std::shared_ptr<const AutoRateState> auto_rate() const {
    const std::lock_guard lock(mutex_);
    return auto_rate_;
  }

  std::vector<unsigned> left_out_cpus() const {
    const std::lock_guard lock(mutex_);
    std::vector<unsigned> cpus = left_out_;
    for (const auto& hold : requests_.held_cpus) {
      const auto held = hold.lock();
      if (held) std::erase_if(cpus, [&](unsigned cpu) { return held->contains(cpu); });
    }
    return cpus;
  }

  const KernelInventory& inventory() const { return pipeline_.feeds().kernel().inventory(); }

  // Gathering the report costs a tenth as much as an idle window, so it is done only on request.
  Health health() {
    std::unique_lock lock(mutex_);
    if (health_is_old_ && !health_due_) {
      health_due_ = mono_now() + kPatienceForHealth;
      wake_->send();
    }
    if (const auto due = health_due_) {
      published_.wait_until(lock, *due, [this] { return !health_due_; });
    }
    return health_;
  }

 private:
  void run() {
    ::pthread_setname_np(::pthread_self(), "collector");
    // At normal priority, among hundreds of busy tasks, this thread would not get enough CPU time
    // to drain the tables.
    priority_error_ = raise_thread_priority();
    for (bool running = true, failed = false; running;) {
      try {
        if (failed) pipeline_.recover();
        failed = false;
        running = step();
      } catch (const std::exception& error) {
        // Memory or descriptors are short. The tables keep counting, so this costs one window.
        ++failures_;
        lost_window_.note(fmt::format("A second of samples was lost: {}. Check kheatd's limits on "
                                      "memory and descriptors.",
                                      error.what()),
                          mono_now());
        health_is_old_ = true;
        release_askers();
        if (!std::exchange(failed, true)) log::error("a window was lost: {}", error.what());
        running = !stopping_;
        std::this_thread::sleep_for(kCutSpacing);
      }
    }
  }

  // Does the one thing that is due, or waits until something is. False after the last window.
  bool step() {
    if (health_is_wanted()) publish_health();
    if (mono_now() >= choice_due()) choose_cpus();
    meet_rate_needs();
    const MonoTime now = mono_now();
    const MonoTime close_due = stopping_ ? kForever : next_close();
    const std::optional<MonoTime> finish_due = pipeline_.finish_due();
    // A closed window that waits for symbols is finished early only when the open window reaches
    // its regular end. A cut does not hurry it.
    if (finish_due && now >= std::min(*finish_due, pipeline_.clock().due())) {
      finish_window();
    } else if (!finish_due && stopping_) {
      return false;
    } else if (!finish_due && now >= close_due) {
      close_window();
    } else if (now >= pipeline_.drain_due()) {
      pipeline_.drain();
    } else {
      const MonoTime next = finish_due ? std::min(*finish_due, pipeline_.clock().due()) : close_due;
      wait_until(std::min({next, pipeline_.drain_due(), choice_due()}));
    }
    return true;
  }

  void meet_rate_needs() {
    const RateNeed need = wake_->take_need();
    AutoRate* rate = pipeline_.auto_rate();
    if (rate == nullptr) return;
    if (is_watched()) rate->raise({RateLevel::full, std::string(kWatchedLive)}, mono_now());
    rate->raise(need, mono_now());
    if (!rate->must_rise(mono_now())) return;
    pipeline_.raise_rate();
    publish_rate();
  }

  bool is_watched() const {
    const std::lock_guard lock(mutex_);
    return !requests_.watchers.expired();
  }

  void publish_rate() {
    const AutoRate* rate = pipeline_.auto_rate();
    auto state = rate != nullptr ? std::make_shared<const AutoRateState>(rate->state()) : nullptr;
    const std::lock_guard lock(mutex_);
    auto_rate_ = std::move(state);
  }

  MonoTime choice_due() const {
    const std::lock_guard lock(mutex_);
    return std::min(requests_.choice_due, pipeline_.feeds().choice_due());
  }

  void choose_cpus() {
    std::unique_lock lock(mutex_);
    CpuChoice cpus = requests_.cpus;
    std::erase_if(requests_.held_cpus, [&cpus](const auto& hold) {
      const auto held = hold.lock();
      if (held) cpus.named.insert(held->begin(), held->end());
      return !held;
    });
    requests_.choice_due = requests_.held_cpus.empty() ? kForever : mono_now() + kHoldCheck;
    lock.unlock();
    health_is_old_ = true;
    if (!pipeline_.feeds().choose_cpus(std::move(cpus))) return;
    lock.lock();
    requests_.cut = mono_now();
  }

  MonoTime next_close() const {
    const std::lock_guard lock(mutex_);
    if (requests_.stop) return MonoTime{};
    const MonoTime due = pipeline_.clock().due();
    return requests_.cut ? std::min(due, last_cut_ + kCutSpacing) : due;
  }

  void close_window() {
    std::unique_lock lock(mutex_);
    Requests requests = requests_;
    lock.unlock();
    if (requests.choice_due == MonoTime{}) choose_cpus();
    stopping_ = requests.stop;
    const WallTime end =
        pipeline_.close(requests.frequency, requests.auto_rate, std::move(requests.tracers));
    bpf_time_ = pipeline_.feeds().bpf_time();
    publish_rate();
    lock.lock();
    left_out_ = pipeline_.feeds().left_out();
    if (!requests.cut) return;

    // A regular end is rounded to the whole second, which may lie just before the request.
    if (wall_time_of(*requests_.cut) <= end) {
      requests_.cut.reset();
      last_cut_ = mono_now();
    }
  }

  void finish_window() {
    Window window = pipeline_.finish();
    last_progress_ = mono_now();
    health_is_old_ = true;
    sink_(std::move(window));
  }

  // Wakes the threads that wait in health(), which then return the last report. Making a new one
  // first would hold up draining and stopping.
  void release_askers() {
    const std::lock_guard lock(mutex_);
    health_due_.reset();
    published_.notify_all();
  }

  bool health_is_wanted() const {
    const std::lock_guard lock(mutex_);
    return health_due_.has_value();
  }

  void publish_health() {
    Health health;
    pipeline_.report(health);
    health.counters["collector.failures"] = failures_;
    lost_window_.report(health, mono_now());
    if (priority_error_ != 0) {
      health.features.push_back(
          {"collector_priority", false,
           errno_text(priority_error_) + ", so samples may be lost while many tasks wait for a CPU",
           "give kheatd CAP_SYS_NICE or LimitNICE=-20, and no RestrictRealtime"});
    }
    const std::lock_guard lock(mutex_);
    std::swap(health_, health);
    health_is_old_ = false;
    health_due_.reset();
    published_.notify_all();
  }

  void wait_until(MonoTime deadline) {
    KernelFeeds& feeds = pipeline_.feeds();
    const MonoTime now = mono_now();
    const bool listening = now >= pace_.quiet_until();
    if (!listening) deadline = std::min(deadline, pace_.quiet_until());
    std::array watched{pollfd{wake_->fd(), POLLIN}, pollfd{feeds.kernel().modules_fd(), POLLIN},
                       pollfd{listening ? feeds.side_band_fd() : -1, POLLIN},
                       pollfd{feeds.user().fd(), POLLIN}};
    const Nanos wait = std::max(deadline - now, 0ns);
    const timespec timeout{wait / kSecond, (wait % kSecond).count()};
    if (::ppoll(watched.data(), watched.size(), &timeout, nullptr) <= 0) return;

    const auto& [requests, modules, side_band, user] = watched;
    eventfd_t count = 0;
    if (requests.revents != 0) ::eventfd_read(wake_->fd(), &count);
    if (modules.revents != 0) feeds.kernel().follow_modules();
    if (side_band.revents != 0 || user.revents != 0) {
      const bool crowded = feeds.follow_side_band();
      if (side_band.revents != 0) pace_.drained(mono_now(), crowded);
    }
    if (user.revents != 0) feeds.user().work(mono_now());
  }

  Sink sink_;
  const std::shared_ptr<WakeUp> wake_ = std::make_shared<WakeUp>();
  Pipeline pipeline_;
  BpfMaps sampler_maps_;
  SideBandPace pace_;
  std::optional<int> scope_map_;
  MonoTime last_cut_{};
  bool stopping_ = false;
  std::uint64_t failures_ = 0;
  RecentProblem lost_window_{kMinute};
  int priority_error_ = 0;

  mutable std::mutex mutex_;
  Requests requests_;
  std::vector<unsigned> left_out_ = pipeline_.feeds().left_out();
  std::shared_ptr<const AutoRateState> auto_rate_;
  Health health_;
  std::optional<MonoTime> health_due_;  // while someone waits for it
  std::condition_variable published_;
  std::atomic<bool> health_is_old_ = false;
  std::atomic<MonoTime> last_progress_ = mono_now();
  std::atomic<Nanos> bpf_time_ = 0ns;
  std::thread thread_;
};

Collector::Collector(const CollectorOptions& options, Sink sink)
    : loop_(std::make_unique<Loop>(options, std::move(sink))) {}

Collector::~Collector() = default;

void Collector::cut() {
  loop_->request([](Loop::Requests& requests) { requests.cut = mono_now(); });
}

void Collector::set_frequency(std::uint32_t frequency, bool auto_rate) {
  const std::uint32_t possible = std::clamp<std::uint32_t>(frequency, 1, kHighestFrequency);
  loop_->request([&](Loop::Requests& requests) {
    requests.frequency = possible;
    requests.auto_rate = auto_rate;
  });
}

std::function<void(RateNeed)> Collector::rate_raiser() const {
  return [wake = loop_->wake_up()](RateNeed need) { wake->send(std::move(need)); };
}

std::shared_ptr<const void> Collector::hold_full_rate() {
  std::shared_ptr<const void> hold;
  loop_->request([&hold](Loop::Requests& requests) {
    hold = requests.watchers.lock();
    if (!hold) requests.watchers = hold = std::make_shared<bool>();
  });
  // The hold may end before the collector's thread sees it.
  loop_->wake_up()->send({RateLevel::full, std::string(kWatchedLive)});
  return hold;
}

std::shared_ptr<const AutoRateState> Collector::auto_rate() const { return loop_->auto_rate(); }

void Collector::set_cpus(CpuChoice cpus) {
  loop_->request([&](Loop::Requests& requests) {
    requests.cpus = std::move(cpus);
    requests.choice_due = {};
  });
}

std::shared_ptr<const void> Collector::hold_cpus(std::set<unsigned> cpus) {
  const auto held = std::make_shared<const std::set<unsigned>>(std::move(cpus));
  loop_->request([&](Loop::Requests& requests) {
    requests.held_cpus.push_back(held);
    requests.choice_due = {};
  });
  return held;
}

void Collector::add(std::shared_ptr<Tracer> tracer) {
  loop_->request([&](Loop::Requests& requests) { requests.tracers.push_back(std::move(tracer)); });
}

void Collector::remove(const std::shared_ptr<Tracer>& tracer) {
  loop_->request([&](Loop::Requests& requests) { std::erase(requests.tracers, tracer); });
}

std::vector<unsigned> Collector::left_out_cpus() const { return loop_->left_out_cpus(); }
std::optional<int> Collector::scope_map() const { return loop_->scope_map(); }
BpfMaps Collector::sampler_maps() const { return loop_->sampler_maps(); }
Nanos Collector::bpf_time() const { return loop_->bpf_time(); }
MonoTime Collector::last_progress() const { return loop_->last_progress(); }
std::vector<LoadedImage> Collector::loaded_images() const { return loop_->inventory().list(); }
std::vector<Event> Collector::latest_unloads() const { return loop_->inventory().latest_unloads(); }

void Collector::report(Health& health) const {
  Health own = loop_->health();
  health.features.insert(health.features.end(), own.features.begin(), own.features.end());
  health.problems.insert(health.problems.end(), own.problems.begin(), own.problems.end());
  health.counters.merge(own.counters);
}

}  // namespace kheat
