#include "daemon/kernel/sampling/sampler.h"

#include <utility>

namespace kheat {
namespace {

std::optional<CpuTimes> times_of(const std::map<unsigned, CpuTimes>& times, unsigned cpu) {
  const auto found = times.find(cpu);
  if (found == times.end()) return std::nullopt;
  return found->second;
}

}  // namespace

Sampler::Sampler(SamplingEvents& events, SamplerProgram& program, RingFallback* fallback)
    : events_(events), program_(program), fallback_(fallback) {
  events_.start(program_.fd());
  window_start_ = mono_now();
  start_afresh(online_cpus(""));
}

void Sampler::start_afresh(const std::vector<unsigned>& cpus) {
  const auto times = parse_cpu_times(stat_.read());
  for (const unsigned cpu : cpus) {
    accounting_.insert_or_assign(cpu, CpuAccounting(times_of(times, cpu)));
    if (fallback_ != nullptr) fallback_->forget(cpu);
  }
}

RawWindow Sampler::drain() {
  program_.flip();
  RawWindow window{
      .start = window_start_, .end = mono_now(), .periods_are_time = events_.periods_are_time()};
  window_start_ = window.end;
  const std::vector<CpuReading> readings = events_.read();
  const auto times = parse_cpu_times(stat_.read());
  const std::uint64_t period =
      events_.event() == SamplingEvent::cpu_clock ? (kSecond / events_.frequency()).count() : 0;

  for (const CpuReading& reading : readings) {
    const std::size_t first_row = window.rows.size();
    DrainedCpu drained = program_.drain(reading.cpu, window);
    if (fallback_ != nullptr) fallback_->correct(reading.cpu, first_row, window, drained);
    window.cpus.push_back(
        accounting_[reading.cpu].settle(drained, reading, times_of(times, reading.cpu), period));
    if (fallback_ != nullptr) fallback_->watch(window.cpus.back().tally);
  }
  rows_ += window.rows.size();
  for (const RawRow& row : window.rows) stored_ += row.samples;
  return window;
}

std::vector<CpuChange> Sampler::follow_hotplug() {
  std::vector<CpuChange> changes = events_.follow_hotplug();
  for (const CpuChange& change : changes) {
    if (change.online) start_afresh({change.cpu});
  }
  return changes;
}

bool Sampler::follow_frequency(std::uint32_t wanted) {
  if (!events_.follow_frequency(wanted)) return false;
  start_afresh(online_cpus(""));
  return true;
}

void Sampler::report(Health& health) const {
  events_.report(health);
  program_.report(health);
  if (fallback_ != nullptr) fallback_->report(health);
  health.counters["sampler.rows"] = rows_;
  health.counters["sampler.samples_in_rows"] = stored_;
}

}  // namespace kheat
