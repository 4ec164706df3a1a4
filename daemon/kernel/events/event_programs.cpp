#include "daemon/kernel/events/event_programs.h"

#include <fmt/format.h>

#include <map>
#include <mutex>

#include "bpf/tracers/events.h"
#include "common/unique_fd.h"
#include "daemon/base/log.h"
#include "daemon/kernel/events/event_totals.h"
#include "daemon/kernel/events/host_events.h"
#include "daemon/kernel/events/unload_watch.h"
#include "daemon/kernel/perf/perf_calls.h"
#include "daemon/kernel/tracing/attached_tracer.h"

// After the headers that declare its settings.
#include "bpf/events.skel.h"

namespace kheat {
namespace {

constexpr std::size_t kEventTableBytes = 8U << 20U;
// By then rmmod has asked the kernel, which does not let a module that is going be pinned again.
constexpr Nanos kTimeToUnload = 2 * kSecond;
// Less time on a counter is too little to scale up from.
constexpr double kLeastRunning = 0.01;

class EventProgram : public AttachedTracer<events_bpf> {
 protected:
  EventProgram(std::string_view name, std::optional<int> scope, const BpfMaps& sampler)
      : AttachedTracer(fmt::format("trace {}", name), scope, 1, kEventTableBytes) {
    share_maps_by_name(object().obj, sampler);
    follow_code_of(sampler);
    bpf_map__set_max_entries(object().maps.watched, places().possible());
  }

  void load_all_but(bpf_program* unused, const event_settings& settings) {
    object().rodata->event = settings;
    bpf_program__set_autoload(unused, false);
    load();
    watched_ = MappedArray(bpf_map__fd(object().maps.watched),
                           places().possible() * sizeof(std::uint64_t));
  }

  void leave_out(const std::vector<unsigned>& cpus) override {
    for (const unsigned cpu : places().cpus()) {
      watched_.as<std::uint64_t>()[cpu] = std::ranges::binary_search(cpus, cpu) ? 0 : 1;
    }
  }

  bool watches(unsigned cpu) const { return watched_.as<std::uint64_t>()[cpu] != 0; }

  TraceDrain drain_totals(const std::map<unsigned, double>& running) {
    TraceDrain drained = AttachedTracer::drain();
    totals_.estimate(drained, running);
    return drained;
  }

 private:
  MappedArray watched_;
  EventTotals totals_;
};

// A software or hardware event, opened on each CPU that is watched and on no other.
class CounterProgram final : public EventProgram {
 public:
  CounterProgram(std::string_view name, CounterSpec spec, std::optional<int> scope,
                 const BpfMaps& sampler)
      : EventProgram(name, scope, sampler), name_(name), spec_(std::move(spec)) {
    load_all_but(object().progs.kheat_tracepoint, {.interrupts = spec_.interrupts() ? 1U : 0U});
    start();
  }

  void leave_out(const std::vector<unsigned>& cpus) override {
    EventProgram::leave_out(cpus);
    for (const unsigned cpu : spec_.cpus.empty() ? places().cpus() : spec_.cpus) {
      if (cpu >= places().possible() || !watches(cpu)) {
        counters_.erase(cpu);
      } else if (!counters_.contains(cpu) || counters_[cpu].is_dead) {
        open(cpu);
      }
    }
  }

  TraceDrain drain() override {
    std::map<unsigned, double> running;
    double starved = 0;
    for (auto& [cpu, counter] : counters_) {
      const PerfCount now = calls_.read(counter.event.get()).value_or(counter.last);
      const PerfCount last = std::exchange(counter.last, now);
      // An event ends as its CPU goes offline, and does not return with it.
      counter.is_dead = now.enabled == last.enabled;
      if (counter.is_dead) continue;
      const double share = ratio(now.running - last.running, now.enabled - last.enabled);
      running[cpu] = std::max(share, kLeastRunning);
      if (share < kLeastRunning) {
        starved += static_cast<double>((now.enabled - last.enabled).count());
      }
    }
    TraceDrain drained = drain_totals(running);
    if (starved > 0) {
      drained.blind = Nanos(std::llround(starved / static_cast<double>(running.size())));
    }
    return drained;
  }

 private:
  struct Counter {
    UniqueFd event;
    PerfCount last;
    bool is_dead = false;
  };

  void open(unsigned cpu) {
    counters_.erase(cpu);
    const int event = calls_.open(spec_.attributes_on("", cpu), cpu);
    UniqueFd owned(event);
    const int failure =
        event < 0 ? -event : -calls_.start(event, bpf_program__fd(object().progs.kheat_event));
    if (failure == ENODEV) return;  // the CPU is offline
    if (failure != 0) throw counter_failure(name_, cpu, failure);
    counters_[cpu].event = std::move(owned);
  }

  std::string name_;
  CounterSpec spec_;
  PerfCalls calls_;
  std::map<unsigned, Counter> counters_;
};

class TracepointProgram final : public EventProgram {
 public:
  TracepointProgram(std::string_view name, const TracepointSpec& spec, std::optional<int> scope,
                    const BpfMaps& sampler)
      : EventProgram(name, scope, sampler) {
    load_all_but(object().progs.kheat_event,
                 {.system_call = spec.system_call ? SYSTEM_CALL_NATIVE + *spec.system_call : 0,
                  .enters_call = spec.system_call && spec.raw_name == "sys_enter" ? 1U : 0U,
                  .under_locks = spec.under_locks ? 1U : 0U});
    const std::string module = module_of_tracepoint(spec.raw_name);
    const std::lock_guard lock(mutex_);
    if (!module.empty()) give_way_to_unloading(module);
    link_.reset(
        bpf_program__attach_raw_tracepoint(object().progs.kheat_tracepoint, spec.raw_name.c_str()));
    if (!link_) throw failure_to_attach(name, errno);
    count_skips_as_lost();
    start();
  }

  bool is_outgrown() const override {
    const std::lock_guard lock(mutex_);
    return link_ ? EventProgram::is_outgrown() : mono_now() >= let_go_ + kTimeToUnload;
  }

  TraceDrain drain() override {
    TraceDrain drained = drain_totals({});
    const MonoTime now = mono_now();
    const std::lock_guard lock(mutex_);
    if (!link_) drained.blind = now - std::max(let_go_, drained_);
    drained_ = now;
    return drained;
  }

 private:
  static Error failure_to_attach(std::string_view name, int code) {
    if (code != ENOENT) return bpf_failure(fmt::format("trace {}", name), code);
    return Error(fmt::format("cannot trace {}", name),
                 "it is a probe that was added to tracefs, or its module has just gone",
                 "for the time in a function, use kheat tree --callers FUNCTION");
  }

  void give_way_to_unloading(const std::string& module) {
    try {
      watch_.emplace(module, [this] {
        const std::lock_guard lock(mutex_);
        if (link_) let_go_ = mono_now();
        link_.reset();
      });
    } catch (const Error& error) {
      log::warning("{}: {}", error.what(), error.cause());
    }
  }

  mutable std::mutex mutex_;
  OwnedLink link_;
  MonoTime let_go_{};
  MonoTime drained_{};
  std::optional<UnloadWatch> watch_;
};

}  // namespace

std::unique_ptr<TraceProgram> trace_event(std::string_view name, std::optional<int> scope,
                                          const BpfMaps& sampler) {
  EventSpec spec = find_host_event(name);
  if (CounterSpec* counter = std::get_if<CounterSpec>(&spec)) {
    return std::make_unique<CounterProgram>(name, std::move(*counter), scope, sampler);
  }
  return std::make_unique<TracepointProgram>(name, std::get<TracepointSpec>(spec), scope, sampler);
}

}  // namespace kheat
