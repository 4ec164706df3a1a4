#include "daemon/collect/kernel_feeds.h"

#include <fmt/format.h>

#include <algorithm>

#include "daemon/base/log.h"
#include "daemon/kernel/isolation.h"
#include "daemon/kernel/privileges.h"
#include "daemon/kernel/sampling/table_sizes.h"

namespace kheat {
namespace {

SamplingEvents choose_events(PerfCalls& calls, const CollectorOptions& options) {
  if (options.frequency == 0 || options.frequency > kHighestFrequency) {
    throw UsageError(fmt::format("cannot sample at {} Hz", options.frequency),
                     fmt::format("the frequency must be from 1 to {} Hz", kHighestFrequency),
                     "99 Hz suits a profiler that is always on, and 999 Hz a short look");
  }
  check_environment("");
  return {calls, "", options.frequency, !options.disable.contains("cycles"), options.cpus};
}

std::uint32_t samples_per_window(const CollectorOptions& options) {
  return static_cast<std::uint32_t>(options.frequency * to_seconds(options.window));
}

SamplerSetup sampler_setup(const CollectorOptions& options) {
  return {
      .rows = options.table_rows != 0 ? options.table_rows
                                      : table_rows_for(samples_per_window(options)),
      .scoped = options.pid.has_value(),
      .read_preempt_count = !options.disable.contains("preempt_count"),
      .configure = [&](const BpfMaps& maps) { UserStacks::configure(options.user_stacks, maps); }};
}

FeatureState ring_fallback_health(const CollectorOptions& options) {
  const std::string effect = ", so time in kprobe and tracepoint programs stays unseen";
  if (options.pid) return {"ring_fallback", false, "it would sample other processes too" + effect};
  if (!options.disable.contains("ring_fallback")) return {"ring_fallback", true};
  return {"ring_fallback", false, "turned off in the configuration" + effect};
}

Event machine_event(EventKind kind, std::string name, MonoTime time, Nanos duration = {}) {
  return {.time = wall_time_of(time), .kind = kind, .name = std::move(name), .duration = duration};
}

}  // namespace

KernelFeeds::KernelFeeds(const CollectorOptions& options)
    : events_(choose_events(calls_, options)),
      side_band_(calls_),
      kallsyms_(std::async(std::launch::async, read_kallsyms, false)),
      samples_per_drain_(samples_per_drain(samples_per_window(options))),
      program_(sampler_setup(options)),
      kernel_({.control_map = program_.maps().fd("control"),
               .use_module_tracepoints = !options.disable.contains("module_tracepoints"),
               .name_loaders = !options.pid}),
      user_(options.user_stacks, program_.maps(), [this] { program_.load_runtime_walkers(); }),
      fallback_health_(ring_fallback_health(options)),
      cpus_listed_(options.cpus.listed.has_value()),
      has_isolated_cpus_(!isolated_cpus("").empty()) {
  kernel_.start(kallsyms_.get(), side_band_.since());
  if (options.pid) limit_to_tree(process_of("", *options.pid));
  follow_side_band();
  kernel_.catch_up();
  kernel_.inventory().take_events();  // the loads of the daemon's own programs
  if (const FeatureState rate = events_.frequency_health(); !rate.on) {
    log::warning("{}; fix: {}", rate.reason, rate.fix);
  }
  if (options.auto_rate) events_.follow_rates(CpuRates{options.frequency});
  sampler_.emplace(events_, program_, fallback_health_.on ? &fallback_ : nullptr);
  started_ = cpus_checked_ = sampler_->window_start();
  choose_cpus(options.cpus);
}

void KernelFeeds::limit_to_tree(std::uint32_t pid) {
  tree_.emplace();
  for_each_in_tree("", pid, [&](std::uint32_t member) {
    program_.add_to_scope(member);
    tree_->add_living(member, mono_now());
  });
}

bool KernelFeeds::follow_side_band() {
  SideBandBatch batch = side_band_.drain();
  if (tree_) {
    // Fork records may be lost, but the BPF sampler's map of the scope misses no fork.
    if (batch.processes_lost_since) {
      for (const std::uint32_t member : program_.scope()) tree_->add_living(member, mono_now());
    }
    tree_->filter(batch);
  }
  if (fallback_.has_rings()) renames_.take(batch);
  kernel_.apply(batch);
  program_.merge_kernel_samples(!kernel_.is_in_flux(mono_now()));
  user_.apply(batch.processes);
  if (batch.processes_lost_since) user_.events_lost(*batch.processes_lost_since, mono_now());
  return batch.crowded;
}

void KernelFeeds::events_lost(MonoTime since) {
  side_band_.note_loss(since);
  kernel_.module_events_lost(since);
}

RawWindow KernelFeeds::drain() { return sampler_->drain(); }

void KernelFeeds::describe_sampling(Window& window) const {
  window.event = events_.event();
  window.frequency = events_.frequency();
  window.without_nmi = sampler_->is_without_nmi();
  // Nothing of a command is missing where it does not run.
  if (!follows_command()) window.left_out = events_.left_out_lately();
}

bool KernelFeeds::choose_cpus(CpuChoice cpus) {
  cpus_listed_ = cpus.listed.has_value();
  if (follows_command()) {
    if (mono_now() >= command_cpus_.due()) command_cpus_.look(program_.scope());
    cpus.named.merge(command_cpus_.recent());
  }
  note(sampler_->choose(std::move(cpus)), cpus_checked_);
  return events_.samples_unchosen_cpu();
}

// At `checked`, each CPU's perf events were last known to work.
void KernelFeeds::note(const std::vector<CpuChange>& changes, MonoTime checked) {
  using Kind = CpuChange::Kind;
  for (const CpuChange& change : changes) {
    const std::string cpu = fmt::format("cpu {}", change.cpu);
    if (change.kind == Kind::sampled || change.kind == Kind::left_out) {
      const std::string notice =
          cpu + (change.kind == Kind::sampled ? " is sampled" : " is left out");
      log::info("{}", notice);
      machine_events_.push_back(machine_event(EventKind::notice, notice, change.time));
      continue;
    }
    const bool online = change.kind == Kind::online;
    log::info("{} is {}", cpu, online ? "online" : "offline");
    machine_events_.push_back(
        machine_event(online ? EventKind::cpu_online : EventKind::cpu_offline, cpu, change.time));
    if (online) side_band_.cpu_came(change.cpu, checked);
    if (!change.unsampled_since) continue;
    const MonoTime since = change.unsampled_since != MonoTime{} ? *change.unsampled_since : checked;
    machine_events_.push_back(machine_event(EventKind::gap, cpu, since, change.time - since));
  }
}

void KernelFeeds::note_setting(const FeatureState& state, const std::string& when_on) {
  const std::string& notice = state.on ? when_on : state.reason;
  log::write(state.on ? log::Level::info : log::Level::warning, notice);
  machine_events_.push_back(machine_event(EventKind::notice, notice, mono_now()));
}

void KernelFeeds::follow_machine(std::uint32_t wanted_frequency, std::vector<Event>& events) {
  // The previous window's end is when each event was last read, or its CPU last looked at.
  note(sampler_->follow_cpus(), std::exchange(cpus_checked_, sampler_->window_start()));

  const SamplingEvent event = events_.event();
  const std::uint32_t frequency = events_.frequency();
  sampler_->follow_settings(wanted_frequency);
  if (events_.event() != event) note_setting(events_.event_health(), "sampling cycles again");
  if (events_.frequency() != frequency) {
    note_setting(events_.frequency_health(), fmt::format("sampling at {} Hz", events_.frequency()));
  }
  for (Event& noted : std::exchange(machine_events_, {})) events.push_back(std::move(noted));
  follow_side_band();
}

void KernelFeeds::correct_thread_names(RawWindow& window) {
  renames_.correct(window.rows);
  renames_.forget_before(window.end);
}

Nanos KernelFeeds::longest_between_drains() const {
  const std::uint32_t samples =
      sampler_->pace().samples(samples_per_drain_ * 5 / 4, sampler_->window_start());
  return kSecond * samples / events_.highest_rate();
}

void KernelFeeds::report(Health& health) const {
  sampler_->report(health);
  health.features.push_back(fallback_health_);
  side_band_.report(health);
  kernel_.report(health);
  user_.report(health);
}

}  // namespace kheat
