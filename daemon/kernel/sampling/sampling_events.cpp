#include "daemon/kernel/sampling/sampling_events.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "common/text.h"
#include "daemon/kernel/isolation.h"
#include "daemon/kernel/privileges.h"

namespace kheat {
namespace {

// A perf event whose enabled time falls this far behind the clock was switched off. That is the
// only sign of a CPU that went offline and came back between two reads, as in a suspend. The margin
// covers clock drift.
bool fell_behind(Nanos enabled, Nanos elapsed) {
  return enabled < elapsed - elapsed / 100 - 15 * kMillisecond;
}

template <typename Value>
std::vector<unsigned> cpus_in(const std::map<unsigned, Value>& by_cpu) {
  std::vector<unsigned> cpus;
  cpus.reserve(by_cpu.size());
  for (const auto& entry : by_cpu) cpus.push_back(entry.first);
  return cpus;
}

FeatureState lowered_limit_health(std::int64_t first, std::int64_t limit, bool throttled) {
  const std::string fall = fmt::format(
      "kernel.perf_event_max_sample_rate has fallen from {} to {}. The kernel lowers it, for every "
      "user, when samples take long, as kheatd's do",
      first, limit);
  if (!throttled) return {"perf_rate_limit", true, fall};
  return {
      "perf_rate_limit", false, fall + ". That pauses sampling, so short bursts may read low",
      fmt::format("sysctl kernel.perf_event_max_sample_rate={} kernel.perf_cpu_time_max_percent=0",
                  first)};
}

}  // namespace

SamplingEvents::SamplingEvents(PerfCalls& calls, std::string root, std::uint32_t frequency,
                               bool allow_cycles, CpuChoice cpus)
    : calls_(calls),
      root_(std::move(root)),
      isolated_(isolated_cpus(root_)),
      chosen_(std::move(cpus)),
      wanted_(frequency),
      frequency_(allowed_frequency()),
      event_(calls, root_, allow_cycles, first_cpus()) {}

bool SamplingEvents::is_chosen(unsigned cpu) const {
  if (chosen_.named.contains(cpu)) return true;
  return chosen_.listed ? std::ranges::binary_search(*chosen_.listed, cpu)
                        : !std::ranges::binary_search(isolated_, cpu);
}

std::vector<unsigned> SamplingEvents::first_cpus() {
  const std::vector<unsigned> online = parse_cpu_list(online_.read());
  if (online.empty()) throw Error("cannot list the online CPUs", {}, "mount sysfs on /sys");
  std::vector<unsigned> cpus = online;
  std::erase_if(cpus, [&](unsigned cpu) { return !is_chosen(cpu); });
  if (cpus.empty()) {
    throw UsageError(
        "there is no CPU to sample",
        "sampling.cpus lists none of those that are online: " + format_cpu_list(online),
        "correct it, or take it out");
  }
  return cpus;
}

std::uint32_t SamplingEvents::allowed_frequency() {
  limit_ = parse_integer<std::int64_t>(trim(rate_limit_.read()));
  if (!first_limit_) first_limit_ = limit_;
  // The limit is enforced per timer tick, and a pause lasts until the next one.
  constexpr std::int64_t kFastestTick = 1000;
  throttled_ = limit_ && *limit_ <= wanted_ + kFastestTick;
  return allowed(wanted_);
}

std::uint32_t SamplingEvents::allowed(std::uint32_t rate) const {
  return static_cast<std::uint32_t>(std::clamp<std::int64_t>(limit_.value_or(rate), 1, rate));
}

perf_event_attr SamplingEvents::wanted_attributes(unsigned cpu) {
  // A rate changes just after a whole second. At a whole number of Hz, one sample in each second
  // would then find this thread at its work, or whatever else wakes on the second. This fraction,
  // from the golden ratio, spreads the samples of successive seconds most evenly.
  constexpr double kDrift = 0.381966;
  perf_event_attr attributes = event_.attributes(cpu);
  const double rate = rates_ ? rate_of(cpu) - kDrift : frequency_;
  attributes.sample_period = static_cast<std::uint64_t>(event_.top_speed(cpu) / rate);
  return attributes;
}

perf_event_attr SamplingEvents::attributes(unsigned cpu) const { return open_.at(cpu).attributes; }

// A CPU that has just gone offline is no error, and gets no event.
void SamplingEvents::open(unsigned cpu) {
  const perf_event_attr attributes = wanted_attributes(cpu);
  const int program = program_for_(cpu);
  const int opened = calls_.open(attributes, cpu);
  UniqueFd fd(opened);
  // The CPU's old event is closed before the new one starts, so that no moment is sampled twice.
  const bool replaces = open_.erase(cpu) != 0;
  const int failure = fd ? -calls_.start(fd.get(), program) : -opened;
  if (failure == 0) {
    open_[cpu] = {.fd = std::move(fd),
                  .attributes = attributes,
                  .last_read = calls_.now(),
                  .auto_rate = auto_rate_of(cpu)};
    return;
  }
  if (replaces) unsampled_since_[cpu] = calls_.now();
  if (failure != ENODEV) throw perf_failure(root_, cpu, failure);
}

// If the new event cannot be had, as when descriptors are short, the old one stays.
bool SamplingEvents::change_period(unsigned cpu, OpenEvent& event) {
  const perf_event_attr attributes = wanted_attributes(cpu);
  UniqueFd fd(calls_.open(attributes, cpu));
  const MonoTime stopped = calls_.now();
  const std::optional<PerfCount> count = fd ? calls_.read(event.fd.get()) : std::nullopt;
  if (!count) return false;
  event.fd = std::move(fd);
  // An event that does not start falls behind the clock, and follow_cpus() then replaces it.
  calls_.start(event.fd.get(), program_for_(cpu));
  // On a slow host, the time without an event would otherwise look like time offline.
  event.last_read += calls_.now() - stopped;
  event.attributes = attributes;
  event.auto_rate = auto_rate_of(cpu);
  // The new event counts from 0. The next reading includes what the old one has counted since.
  event.last = {event.last.value - count->value, event.last.enabled - count->enabled,
                event.last.running - count->running};
  return true;
}

bool SamplingEvents::try_to_open(unsigned cpu) {
  try {
    open(cpu);
  } catch (const Error& error) {
    unopened_ = {"all_cpus", false, fmt::format("{}; {}", error.what(), error.cause()),
                 error.fix()};
  }
  return open_.contains(cpu);
}

void SamplingEvents::leave_out(unsigned cpu) { left_out_[cpu] = incarnation_of_cpu(root_, cpu); }

std::vector<CpuChange> SamplingEvents::start(ProgramFor program_for) {
  program_for_ = std::move(program_for);
  std::vector<CpuChange> changes;
  for (const unsigned cpu : parse_cpu_list(online_.read())) {
    is_chosen(cpu) ? open(cpu) : leave_out(cpu);
    if (open_.contains(cpu)) changes.push_back({cpu, CpuChange::Kind::sampled, calls_.now()});
  }
  if (open_.empty()) throw perf_failure(root_, 0, ENODEV);
  return changes;
}

std::vector<CpuReading> SamplingEvents::read() {
  std::vector<CpuReading> readings;
  readings.reserve(open_.size());
  MonoTime now = calls_.now();
  for (auto& [cpu, event] : open_) {
    const PerfCount count = calls_.read(event.fd.get()).value_or(event.last);
    const CpuReading& reading = readings.emplace_back(
        CpuReading{cpu, count.value - event.last.value, count.enabled - event.last.enabled,
                   count.running - event.last.running, event.attributes.sample_period,
                   event_.top_speed(cpu), event.auto_rate});
    if (fell_behind(reading.covered, now - event.last_read)) {
      event.died = event.last_read + reading.covered;
    }
    if (event_.saw_count(cpu, reading.counted, reading.running)) event.outrun = true;
    event.last = count;
    event.last_read = now = calls_.now();
  }
  return readings;
}

std::vector<CpuChange> SamplingEvents::choose(CpuChoice cpus) {
  chosen_ = std::move(cpus);
  std::vector<CpuChange> changes;
  for (const unsigned cpu : cpus_in(left_out_)) {
    // A CPU that has been away is for follow_cpus(), which reports that.
    if (!is_chosen(cpu) || left_out_[cpu] != incarnation_of_cpu(root_, cpu)) continue;
    if (!try_to_open(cpu)) continue;
    left_out_.erase(cpu);
    newly_sampled_.insert(cpu);
    changes.push_back({cpu, CpuChange::Kind::sampled, calls_.now()});
  }
  return changes;
}

bool SamplingEvents::samples_unchosen_cpu() const {
  return std::ranges::any_of(open_, [&](const auto& entry) { return !is_chosen(entry.first); });
}

std::vector<unsigned> SamplingEvents::left_out_lately() const {
  std::set<unsigned> cpus = newly_sampled_;
  for (const auto& entry : left_out_) cpus.insert(entry.first);
  return {cpus.begin(), cpus.end()};
}

void SamplingEvents::close_departed(const std::vector<unsigned>& online,
                                    std::vector<CpuChange>& changes) {
  for (const unsigned cpu : cpus_in(left_out_)) {
    const bool stayed =
        std::ranges::binary_search(online, cpu) && left_out_[cpu] == incarnation_of_cpu(root_, cpu);
    if (stayed) continue;
    left_out_.erase(cpu);
    changes.push_back({cpu, CpuChange::Kind::offline, calls_.now()});
  }
  for (const unsigned cpu : cpus_in(open_)) {
    const OpenEvent& event = open_[cpu];
    if (event.died != MonoTime{} || !std::ranges::binary_search(online, cpu)) {
      unsampled_since_[cpu] = event.died != MonoTime{} ? event.died : event.last_read;
      changes.push_back({cpu, CpuChange::Kind::offline, unsampled_since_[cpu]});
      open_.erase(cpu);
    } else if (!is_chosen(cpu)) {
      open_.erase(cpu);
      leave_out(cpu);
      changes.push_back({cpu, CpuChange::Kind::left_out, calls_.now()});
    }
  }
}

std::vector<CpuChange> SamplingEvents::follow_cpus() {
  const std::vector<unsigned> online = parse_cpu_list(online_.read());
  std::vector<CpuChange> changes;
  if (online.empty()) return changes;
  close_departed(online, changes);

  unopened_.reset();
  for (const unsigned cpu : online) {
    if (open_.contains(cpu) || left_out_.contains(cpu)) continue;
    if (!is_chosen(cpu)) {
      leave_out(cpu);
      changes.push_back({cpu, CpuChange::Kind::online, calls_.now()});
    } else if (try_to_open(cpu)) {
      changes.push_back({cpu, CpuChange::Kind::online, calls_.now(), unsampled_since_[cpu]});
    }
  }
  // Tries again those that were chosen and could not be opened.
  for (const CpuChange& change : choose(chosen_)) changes.push_back(change);
  newly_sampled_.clear();
  return changes;
}

std::vector<CpuChange> SamplingEvents::follow_settings(std::uint32_t wanted_frequency) {
  wanted_ = wanted_frequency;
  const std::vector<unsigned> cpus = cpus_in(open_);
  const bool other_event = event_.reconsider(cpus);
  const std::uint32_t before = std::exchange(frequency_, allowed_frequency());
  // PERF_EVENT_IOC_PERIOD would leave cpu-clock reporting its old period with each sample.
  std::vector<CpuChange> changes;
  for (const unsigned cpu : cpus) {
    if (!other_event && before == frequency_ && !open_[cpu].outrun) continue;
    try_to_open(cpu);
    changes.push_back({cpu, CpuChange::Kind::reopened, calls_.now()});
  }
  return changes;
}

std::vector<unsigned> SamplingEvents::follow_rates(std::optional<CpuRates> rates) {
  rates_ = std::move(rates);
  std::vector<unsigned> changed;
  for (auto& [cpu, event] : open_) {
    if (event.auto_rate == auto_rate_of(cpu) || event.died != MonoTime{}) continue;
    if (change_period(cpu, event)) changed.push_back(cpu);
  }
  return changed;
}

void SamplingEvents::resume(unsigned cpu) {
  const OpenEvent& event = open_.at(cpu);
  calls_.restart(event.fd.get(), event.attributes.sample_period);
  ++resumptions_;
}

FeatureState SamplingEvents::frequency_health() const {
  if (frequency_ == wanted_) {
    return {"frequency", true, rates_ ? "auto" : fmt::format("{} Hz", frequency_)};
  }
  return {"frequency", false,
          fmt::format("sampling at {0} Hz instead of {1} Hz, because "
                      "kernel.perf_event_max_sample_rate is {0}",
                      frequency_, wanted_),
          fmt::format("sysctl kernel.perf_event_max_sample_rate={}, or ask for less", wanted_)};
}

FeatureState SamplingEvents::left_out_health() const {
  const std::vector<unsigned> cpus = cpus_in(left_out_);
  return {"every_cpu", false,
          fmt::format("kheatd leaves out {} ({}), so answers and alerts miss what runs there",
                      name_cpus(cpus), chosen_.listed ? "not in sampling.cpus" : "nohz_full"),
          fmt::format("kheat top --cpu {} --for 10s samples for that long; to sample always, "
                      "list the CPU in sampling.cpus or in a rule's cpu",
                      cpus.front())};
}

void SamplingEvents::report(Health& health) const {
  health.features.push_back(event_.health());
  health.features.push_back(frequency_health());
  if (event() == SamplingEvent::cycles && limit_ && first_limit_ && *limit_ < *first_limit_) {
    health.features.push_back(lowered_limit_health(*first_limit_, *limit_, throttled_));
  }
  if (!left_out_.empty()) health.features.push_back(left_out_health());
  if (unopened_) {
    health.features.push_back(*unopened_);
    health.problems.push_back(fmt::format("A CPU is not sampled: {}.", unopened_->reason));
  } else if (open_.empty()) {
    health.problems.emplace_back("No CPU is sampled: sampling.cpus lists none that is online.");
  }
  health.counters["sampler.cpus"] = open_.size();
  health.counters["sampler.cpus_left_out"] = left_out_.size();
  health.counters["sampler.frequency"] = highest_rate();
  health.counters["sampler.resumptions"] = resumptions_;
}

}  // namespace kheat
