#include "daemon/kernel/tracing/sleeper_stacks.h"

#include <pthread.h>

#include <algorithm>
#include <condition_variable>
#include <ctime>
#include <mutex>
#include <string>
#include <utility>

#include "bpf/sleepers.skel.h"
#include "daemon/base/files.h"
#include "daemon/base/log.h"
#include "daemon/kernel/bpf/skeleton.h"
#include "daemon/kernel/cpus.h"
#include "daemon/kernel/privileges.h"
#include "daemon/kernel/tracing/late_stacks.h"
#include "daemon/kernel/tracing/listing.h"

namespace kheat {
namespace {

constexpr std::string_view kSleepersJob = "walk the stacks of sleeping threads";
// Each pass gets one file further, whose table the last one asked for. The walker asks for a file
// ten times a second at most.
constexpr Nanos kShortestPassPause = 100 * kMillisecond;
constexpr Nanos kLongestPassPause = kSecond;
constexpr Nanos kPatienceWithPass = kSecond;

}  // namespace

bool kernel_can_walk_sleepers() {
  static const bool can = [] {
    // The fix, "bpf: Defer the free of inner map when necessary", adds this field to bpf_map.
    const std::string types = read_file(kKernelBtfPath).value_or("");
    return types.find("free_after_mult_rcu_gp") != std::string::npos &&
           types.find("BPF_FUNC_copy_from_user_task") != std::string::npos;
  }();
  return can;
}

struct SleeperStacks::State {
  State(const BpfMaps& tracer, Nanos shortest_wait)
      : skeleton(open_skeleton<sleepers_bpf>(kSleepersJob)),
        places({}, possible_cpu_count("")),
        threshold(shortest_wait) {
    places.size_maps(skeleton->obj, true);
    share_maps_by_name(skeleton->obj, tracer);
  }

  void run() {
    ::pthread_setname_np(::pthread_self(), "kheatd-sleepers");
    try {
      load_skeleton(skeleton, kSleepersJob);
      places.publish(skeleton->obj);
      attach_skeleton(skeleton, kSleepersJob);
      keep_walking();
    } catch (const Error& error) {
      log::warning("{}: {}", error.what(), error.cause());
    } catch (const std::bad_alloc&) {
      log::warning("cannot {}: out of memory", kSleepersJob);
    }
  }

  void keep_walking() {
    const MonoTime began = mono_now();
    std::unique_lock lock(mutex);
    while (!stopping) {
      skeleton->bss->threshold = static_cast<std::uint64_t>(threshold.count());
      is_reading = true;
      lock.unlock();
      const Nanos before = read_clock(CLOCK_THREAD_CPUTIME_ID);
      std::vector<std::uint64_t> records;
      read_listing(skeleton->links.kheat_sleepers, records);
      lock.lock();
      is_reading = false;
      changed.notify_all();
      stacks.add(records);
      cost += read_clock(CLOCK_THREAD_CPUTIME_ID) - before;
      const Nanos pause =
          std::clamp((mono_now() - began) / 8, kShortestPassPause, kLongestPassPause);
      changed.wait_for(lock, pause, [this] { return stopping; });
    }
  }

  Skeleton<sleepers_bpf> skeleton;
  CpuPlaces places;  // none, so that all CPUs share the memory of one walk

  std::mutex mutex;
  std::condition_variable changed;
  Nanos threshold;
  LateStacks stacks;
  Nanos cost{};
  bool is_reading = false;
  bool stopping = false;
};

SleeperStacks::SleeperStacks(const BpfMaps& tracer, Nanos threshold)
    : state_(std::make_shared<State>(tracer, threshold)),
      thread_([state = state_] { state->run(); }) {}

SleeperStacks::~SleeperStacks() {
  State& state = *state_;
  std::unique_lock lock(state.mutex);
  state.stopping = true;
  if (state.is_reading) state.skeleton->bss->is_stopping = 1;
  state.changed.notify_all();
  const bool ends =
      state.changed.wait_for(lock, kPatienceWithPass, [&] { return !state.is_reading; });
  lock.unlock();
  if (ends) {
    thread_.join();
  } else {
    thread_.detach();
  }
}

void SleeperStacks::set_threshold(Nanos threshold) {
  const std::lock_guard lock(state_->mutex);
  state_->threshold = threshold;
}

void SleeperStacks::complete(TraceDrain& drain) {
  const std::lock_guard lock(state_->mutex);
  state_->stacks.complete(drain);
  drain.cost += std::exchange(state_->cost, {});
}

}  // namespace kheat
