#include "daemon/kernel/sampling/sampling_events.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "common/text.h"
#include "daemon/kernel/privileges.h"

namespace kheat {
namespace {

// A perf event whose enabled time falls this far behind the clock was switched off. That is the
// only sign of a CPU that went offline and came back between two reads, as in a suspend. The margin
// covers clock drift.
bool fell_behind(Nanos enabled, Nanos elapsed) {
  return enabled < elapsed - elapsed / 100 - 15 * kMillisecond;
}

}  // namespace

SamplingEvents::SamplingEvents(PerfCalls& calls, std::string root, std::uint32_t frequency,
                               bool allow_cycles)
    : calls_(calls), root_(std::move(root)), wanted_(frequency), frequency_(allowed_frequency()) {
  const std::vector<unsigned> cpus = parse_cpu_list(online_.read());
  if (cpus.empty()) throw Error("cannot list the online CPUs", {}, "mount sysfs on /sys");

  // Cycles are used only if every CPU counts them: rows of different events do not add up.
  const auto counts_cycles = [&](unsigned cpu) {
    const int failure = probe(cpu);
    return failure == 0 || (failure == ENODEV && cpu != cpus.front());
  };
  if (allow_cycles && std::all_of(cpus.begin(), cpus.end(), counts_cycles)) return;

  event_ = SamplingEvent::cpu_clock;
  why_no_cycles_ = allow_cycles ? "no PMU counts cycles here" : "turned off in the configuration";
  if (const int failure = probe(cpus.front())) throw perf_failure(root_, cpus.front(), failure);
}

std::uint32_t SamplingEvents::allowed_frequency() {
  const auto limit = parse_integer<std::int64_t>(trim(rate_limit_.read()));
  // The limit is enforced per timer tick, and a pause lasts until the next one.
  constexpr std::int64_t kFastestTick = 1000;
  throttled_ = limit && *limit <= wanted_ + kFastestTick;
  return static_cast<std::uint32_t>(std::clamp<std::int64_t>(limit.value_or(wanted_), 1, wanted_));
}

perf_event_attr SamplingEvents::attributes(unsigned cpu) const {
  perf_event_attr attributes{};
  attributes.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED;
  if (event_ == SamplingEvent::cycles) {
    attributes.type = PERF_TYPE_HARDWARE;
    attributes.config =
        std::uint64_t{hybrid_pmu_of(root_, cpu)} << PERF_PMU_TYPE_SHIFT | PERF_COUNT_HW_CPU_CYCLES;
    attributes.freq = 1;
    attributes.sample_freq = frequency_;
  } else {
    attributes.type = PERF_TYPE_SOFTWARE;
    attributes.config = PERF_COUNT_SW_CPU_CLOCK;
    attributes.sample_period = (kSecond / frequency_).count();
  }
  attributes.disabled = 1;
  return attributes;
}

int SamplingEvents::probe(unsigned cpu) {
  const int fd = calls_.open(attributes(cpu), cpu);
  const UniqueFd closer(fd);
  return fd < 0 ? -fd : 0;
}

int SamplingEvents::open(unsigned cpu) {
  const int opened = calls_.open(attributes(cpu), cpu);
  UniqueFd fd(opened);
  if (!fd) return -opened;
  // The CPU's old event is closed before the new one starts, so that no moment is sampled twice.
  open_.erase(cpu);
  if (const int failure = calls_.start(fd.get(), program_)) return -failure;
  open_[cpu] = {.fd = std::move(fd), .last_read = calls_.now()};
  return 0;
}

void SamplingEvents::start(int program) {
  program_ = program;
  for (const unsigned cpu : parse_cpu_list(online_.read())) {
    const int failure = open(cpu);
    if (failure != 0 && failure != ENODEV) throw perf_failure(root_, cpu, failure);
  }
  if (open_.empty()) throw perf_failure(root_, 0, ENODEV);
}

std::vector<CpuReading> SamplingEvents::read() {
  std::vector<CpuReading> readings;
  readings.reserve(open_.size());
  MonoTime now = calls_.now();
  for (auto& [cpu, event] : open_) {
    const PerfCount count = calls_.read(event.fd.get()).value_or(event.last);
    const Nanos enabled = count.enabled - event.last.enabled;
    if (fell_behind(enabled, now - event.last_read)) event.died = event.last_read + enabled;
    readings.push_back({cpu, count.value - event.last.value, enabled});
    event.last = count;
    event.last_read = now = calls_.now();
  }
  return readings;
}

std::vector<CpuChange> SamplingEvents::follow_hotplug() {
  const std::vector<unsigned> online = parse_cpu_list(online_.read());
  std::vector<CpuChange> changes;
  if (online.empty()) return changes;

  for (auto entry = open_.begin(); entry != open_.end();) {
    const auto& [cpu, event] = *entry;
    if (event.died == MonoTime{} && std::binary_search(online.begin(), online.end(), cpu)) {
      ++entry;
      continue;
    }
    const MonoTime since = event.died != MonoTime{} ? event.died : event.last_read;
    unsampled_since_[cpu] = since;
    changes.push_back({.cpu = cpu, .online = false, .time = since});
    entry = open_.erase(entry);
  }

  unopened_.reset();
  for (const unsigned cpu : online) {
    if (open_.contains(cpu)) continue;
    const int failure = open(cpu);
    if (failure == 0) {
      changes.push_back({cpu, true, calls_.now(), unsampled_since_[cpu]});
    } else if (failure != ENODEV) {
      const Error error = perf_failure(root_, cpu, failure);
      unopened_ = {"all_cpus", false, fmt::format("{}; {}", error.what(), error.cause()),
                   error.fix()};
    }
  }
  return changes;
}

bool SamplingEvents::follow_frequency(std::uint32_t wanted) {
  wanted_ = wanted;
  const std::uint32_t allowed = allowed_frequency();
  if (allowed == frequency_) return false;
  frequency_ = allowed;
  // PERF_EVENT_IOC_PERIOD would leave cpu-clock reporting its old period with each sample.
  std::vector<unsigned> cpus;
  for (const auto& entry : open_) cpus.push_back(entry.first);
  for (const unsigned cpu : cpus) open(cpu);
  return true;
}

FeatureState SamplingEvents::frequency_health() const {
  if (frequency_ == wanted_) return {"frequency", true, fmt::format("{} Hz", frequency_)};
  return {"frequency", false,
          fmt::format("sampling at {0} Hz instead of {1} Hz, because "
                      "kernel.perf_event_max_sample_rate is {0}",
                      frequency_, wanted_),
          fmt::format("sysctl kernel.perf_event_max_sample_rate={}, or ask for less", wanted_)};
}

void SamplingEvents::report(Health& health) const {
  if (event_ == SamplingEvent::cycles) {
    health.features.push_back({"cycles", true});
  } else {
    health.features.push_back(
        {"cycles", false,
         why_no_cycles_ + ", so cpu-clock is used: code that runs with interrupts off is not seen",
         "in a virtual machine, expose the PMU (QEMU: -cpu host,pmu=on)"});
  }
  health.features.push_back(frequency_health());
  if (unopened_) {
    health.features.push_back(*unopened_);
    health.problems.push_back(fmt::format("A CPU is not sampled: {}.", unopened_->reason));
  }
  health.counters["sampler.cpus"] = open_.size();
  health.counters["sampler.frequency"] = frequency_;
}

}  // namespace kheat
