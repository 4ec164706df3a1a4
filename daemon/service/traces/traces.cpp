#include "daemon/service/traces/traces.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "common/event_names.h"
#include "common/text.h"
#include "daemon/arch/arch.h"
#include "daemon/base/log.h"
#include "daemon/collect/collector.h"
#include "daemon/collect/tracers/switched_tracer.h"
#include "daemon/kernel/events/host_events.h"
#include "daemon/kernel/tracing/trace_support.h"
#include "daemon/model/measure.h"

namespace kheat {
namespace {

constexpr Nanos kUsualWaitThreshold = 50 * kMicrosecond;
constexpr Nanos kLoanOfTrace = 5 * kSecond;
constexpr Nanos kRetryOfTrace = 30 * kSecond;
// How soon the coming or going of KVM, a new CPU or a rising number of threads is noticed.
constexpr std::chrono::seconds kTraceWatchInterval{1};

Error too_many_events() {
  return Error("cannot turn on that many events",
               fmt::format("at most {} can be on at once, for all users together", kMostEvents),
               "ask for fewer; kheat status lists those that are on");
}

void check_trace_names(const std::set<std::string>& names) {
  for (const std::string& name : names) {
    if (std::ranges::count(trace_names(), name) != 0) continue;
    throw UsageError(fmt::format("there is no trace called {}", in_quotes(name)), "",
                     fmt::format("use one of {}", fmt::join(trace_names(), ", ")));
  }
}

}  // namespace

Traces::Traces(Collector* collector, const TraceOptions& options) : collector_(collector) {
  if (collector == nullptr) return;
  switches_ = {{std::string(kWaits.trace),
                make_wait_tracer(collector->scope_map(), collector->sampler_maps())},
               {std::string(kInterrupts.trace), make_interrupt_tracer(collector->scope_map())},
               {std::string(kVmExits.trace), make_vm_tracer(collector->scope_map())},
               {std::string(kLockWaits.trace),
                make_lock_tracer(collector->scope_map(), collector->sampler_maps())}};
  for (const Switch& each : switches_) collector->add(each.tracer);
  options_ = options;
  reconcile();
  configure(options);
}

Traces::~Traces() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  if (watcher_.joinable()) watcher_.join();
}

void Traces::let_go_of_collector() {
  const std::lock_guard switching(switching_);
  collector_ = nullptr;
}

void Traces::configure(const TraceOptions& options) {
  const std::lock_guard lock(mutex_);
  options_ = options;
  if (!watcher_.joinable() && (!options.always.empty() || !options.events.empty())) {
    watcher_ = std::thread([this] { keep_watch(); });
  }
  changed_.notify_all();
}

bool Traces::is_configured(const std::string& name) const {
  return options_.always.contains(name) || options_.events.contains(name);
}

bool Traces::are_always_on(const TraceNames& names) const {
  const std::lock_guard lock(mutex_);
  return std::ranges::includes(options_.always, names.traces) &&
         std::ranges::includes(options_.events, names.events);
}

std::set<std::string> Traces::events_that_are_on() const {
  const std::lock_guard lock(mutex_);
  std::set<std::string> names;
  for (const Switch& each : switches_) {
    if (each.is_event && each.tracer->attached()) names.insert(each.name);
  }
  return names;
}

void Traces::check_events(const std::set<std::string>& events, const Peer& peer) const {
  if (events.size() > kMostEvents) throw too_many_events();
  for (const std::string& name : events) {
    if (collector_ == nullptr || are_always_on({.events = {name}})) continue;
    // A private daemon may have its privilege from capabilities.
    if (!peer.is_root() && peer.uid != ::geteuid()) {
      throw Error(fmt::format("cannot start the event {}", in_quotes(name)),
                  "only root may, since an event can slow the whole machine",
                  "use sudo, or have it added to trace.events in kheatd's configuration");
    }
    find_host_event(name);
  }
}

Traces::Ticket Traces::demand(const TraceNames& names, const Call& call,
                              std::optional<Nanos> threshold) {
  check_trace_names(names.traces);
  check_events(names.events, call.peer());
  std::set<std::string> wanted = names.traces;
  wanted.insert(names.events.begin(), names.events.end());
  if (threshold && (*threshold < 0ns || *threshold > kMinute)) {
    throw UsageError("cannot use that threshold", "it must lie between 0 and 1 min");
  }
  std::unique_lock lock(mutex_);
  demands_.remove_if([&](const Demand& each) { return each.lent_to == call.client(); });
  std::set<std::string> events = options_.events;
  events.insert(names.events.begin(), names.events.end());
  for (const Demand& asked : demands_) events.insert(asked.names.begin(), asked.names.end());
  for (const std::string& trace : trace_names()) events.erase(trace);
  if (events.size() > kMostEvents) throw too_many_events();
  const auto ticket = demands_.insert(demands_.end(), Demand{wanted, threshold});
  if (!watcher_.joinable() && !wanted.empty()) watcher_ = std::thread([this] { keep_watch(); });
  lock.unlock();
  reconcile(wanted);
  changed_.notify_all();

  lock.lock();
  for (const Switch& each : switches_) {
    if (!each.failure || !wanted.contains(each.name)) continue;
    const Error failure = *each.failure;
    lock.unlock();
    withdraw(ticket);
    throw Error(failure);
  }
  return ticket;
}

void Traces::withdraw(Ticket ticket) {
  {
    const std::lock_guard lock(mutex_);
    demands_.erase(ticket);
  }
  reconcile();
}

Traces::Hold Traces::hold(const TraceNames& names, const Call& call,
                          std::optional<Nanos> threshold) {
  const auto ticket = demand(names, call, threshold);
  return {this, [self = shared_from_this(), ticket](void* /*unused*/) { self->withdraw(ticket); }};
}

void Traces::lend(const TraceNames& names, const Call& call, std::optional<Nanos> threshold) {
  const auto ticket = demand(names, call, threshold);
  const std::lock_guard lock(mutex_);
  ticket->lent_to = call.client();
  ticket->lent_until = mono_now() + kLoanOfTrace;
  if (!names.events.empty()) ticket->events_lent = wall_now();
  changed_.notify_all();
}

v1::Range Traces::from_loan(v1::Range range, const Call& call) const {
  const std::lock_guard lock(mutex_);
  const auto loan = std::ranges::find(demands_, call.client(), &Demand::lent_to);
  if (loan != demands_.end() && loan->events_lent && range.until_finished() && !range.follow()) {
    range.set_since_unix_ns(ns_of(*loan->events_lent));
  }
  return range;
}

void Traces::match_event_switches(Collector& collector) {
  const std::lock_guard lock(mutex_);
  std::set<std::string> wanted = options_.events;
  for (const Demand& asked : demands_) wanted.insert(asked.names.begin(), asked.names.end());
  std::erase_if(switches_, [&](const Switch& each) {
    if (wanted.erase(each.name) != 0 || !each.is_event || each.wanted) return false;
    collector.remove(each.tracer);
    return true;
  });
  for (const std::string& name : wanted) {
    switches_.push_back(
        {name, make_event_tracer(name, collector.scope_map(), collector.sampler_maps()), true});
    collector.add(switches_.back().tracer);
  }
}

void Traces::reconcile(const std::set<std::string>& retry) {
  const std::lock_guard switching(switching_);
  Collector* const collector = collector_;
  if (collector == nullptr) return;
  match_event_switches(*collector);
  const std::vector<unsigned> left_out = collector->left_out_cpus();
  for (Switch& each : switches_) {
    std::unique_lock lock(mutex_);
    const Nanos usual = options_.wait_threshold.value_or(kUsualWaitThreshold);
    std::optional<Nanos> threshold;
    if (is_configured(each.name)) threshold = usual;
    for (const Demand& asked : demands_) {
      if (!asked.names.contains(each.name)) continue;
      threshold = std::min(threshold.value_or(kMinute), asked.threshold.value_or(usual));
    }
    each.wanted = threshold.has_value();
    if (each.failure && !retry.contains(each.name) && mono_now() < each.failed + kRetryOfTrace) {
      continue;
    }
    const bool was_failing = each.failure.has_value();
    lock.unlock();
    try {
      each.tracer->turn(threshold.has_value(), threshold.value_or(usual), left_out);
      lock.lock();
      if (threshold) each.failure.reset();
    } catch (const Error& error) {
      if (!was_failing) log::warning("{}: {}", error.what(), error.cause());
      lock.lock();
      each.failure = error;
      each.failed = mono_now();
    }
  }
  match_event_switches(*collector);
}

// Ends loans, applies reloads, and follows modules, CPUs and the number of threads.
// Asleep while nothing is wanted.
void Traces::keep_watch() {
  ::pthread_setname_np(::pthread_self(), "kheatd-traces");
  std::unique_lock lock(mutex_);
  const auto is_lent = [](const Demand& each) { return each.lent_to != nullptr; };
  const auto is_wanted = [](const Switch& each) { return each.wanted; };
  while (!stopping_) {
    demands_.remove_if(
        [&](const Demand& each) { return is_lent(each) && each.lent_until < mono_now(); });
    const TraceOptions applied = options_;
    lock.unlock();
    reconcile();
    lock.lock();
    if (stopping_ || options_ != applied) continue;
    if (std::any_of(demands_.begin(), demands_.end(), is_lent) ||
        std::any_of(switches_.begin(), switches_.end(), is_wanted)) {
      changed_.wait_for(lock, kTraceWatchInterval);
    } else if (options_.always.empty()) {
      changed_.wait(lock);
    } else {
      changed_.wait_for(lock, kRetryOfTrace);
    }
  }
}

void Traces::report_events(Health& health) const {
  std::vector<std::string> states;
  std::uint64_t attached = 0;
  for (const Switch& each : switches_) {
    if (!each.is_event) continue;
    const bool is_on = each.tracer->attached();
    attached += is_on ? 1 : 0;
    if (!each.failure) {
      states.push_back(each.name + (is_on ? " is on" : " waits for a module that has it"));
    } else if (options_.events.contains(each.name)) {
      health.problems.push_back(fmt::format(
          "The event {} is off: {}. Mend that, or take it out of trace.events and disable the "
          "alert rules that need it.",
          each.name, each.failure->cause()));
    }
  }
  FeatureState feature{"trace_events", true, fmt::format("{}", fmt::join(states, ", "))};
  if (states.empty()) feature.reason = "attached only while someone asks";
  if (const auto& refusal = kernels_refusal_to_trace()) {
    feature = {feature.name, false, refusal->cause(), refusal->fix()};
  }
  health.features.push_back(std::move(feature));
  health.counters["trace.events.attached"] = attached;
}

void Traces::report(Health& health) const {
  const std::lock_guard lock(mutex_);
  if (collector_ != nullptr) report_events(health);
  for (const Switch& each : switches_) {
    if (each.is_event) continue;
    const bool attached = each.tracer->attached();
    const bool always = options_.always.contains(each.name);
    FeatureState feature{"trace_" + each.name, !each.failure, "attached only while someone asks"};
    if (each.failure) {
      feature.reason = fmt::format("{}: {}", each.failure->what(), each.failure->cause());
      feature.fix = each.failure->fix();
      if (always) {
        health.problems.push_back(fmt::format(
            "The trace \"{}\" is off: {}. Mend that, or take it out of trace.always and "
            "disable the alert rules that need it.",
            each.name, feature.reason));
      }
    } else if (each.name == kVmExits.trace && !arch::kKvm.why_not_traced.empty()) {
      feature = {feature.name, false, std::string(arch::kKvm.why_not_traced)};
    } else if (const auto& refusal = each.name == kLockWaits.trace
                                         ? kernels_refusal_to_trace_locks()
                                         : kernels_refusal_to_trace()) {
      feature = {feature.name, false, refusal->cause(), refusal->fix()};
    } else if (attached) {
      feature.reason = always ? "always attached" : "attached, since someone is asking";
    } else if (each.wanted && each.name == kVmExits.trace) {
      feature.reason = fmt::format("waiting for {} to load", fmt::join(arch::kKvm.modules, " or "));
    }
    health.features.push_back(std::move(feature));
    health.counters[fmt::format("trace.{}.attached", each.name)] = attached ? 1 : 0;
  }
}

}  // namespace kheat
