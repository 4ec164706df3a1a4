#include "daemon/kernel/sampling/sampler.h"

#include <cmath>
#include <utility>

namespace kheat {
namespace {

std::optional<CpuTimes> times_of(const std::map<unsigned, CpuTimes>& times, unsigned cpu) {
  const auto found = times.find(cpu);
  if (found == times.end()) return std::nullopt;
  return found->second;
}

void stretch_periods(std::span<RawRow> rows, double factor) {
  for (RawRow& row : rows) row.period = std::llround(static_cast<double>(row.period) * factor);
}

}  // namespace

Sampler::Sampler(SamplingEvents& events, SamplerProgram& program, RingFallback* fallback)
    : events_(events), program_(program), fallback_(fallback) {
  const std::vector<CpuChange> changes =
      events_.start([&program](unsigned cpu) { return program.fd_for(cpu); });
  window_start_ = mono_now();
  start_afresh(changes);
}

void Sampler::start_afresh(const std::vector<CpuChange>& changes) {
  if (changes.empty()) return;
  const auto times = parse_cpu_times(stat_.read());
  for (const CpuChange& change : changes) {
    accounting_.insert_or_assign(change.cpu, CpuAccounting(times_of(times, change.cpu)));
    if (fallback_ != nullptr) fallback_->forget(change.cpu);
  }
}

RawWindow Sampler::drain() {
  program_.flip();
  RawWindow window{.start = window_start_, .end = mono_now()};
  window_start_ = window.end;
  const std::vector<CpuReading> readings = events_.read();
  const auto times = parse_cpu_times(stat_.read());

  // What a CPU sampled between the last drain and the change belongs to no window.
  for (const unsigned cpu : std::exchange(stale_, {})) {
    RawWindow dropped;
    program_.drain(cpu, dropped);
  }
  for (const CpuReading& reading : readings) {
    const std::size_t first_row = window.rows.size();
    DrainedCpu drained = program_.drain(reading.cpu, window);
    pace_.note(drained.all_samples, drained.stacks_filled, window.end);
    if (drained.maskable && events_.event() == SamplingEvent::cycles && !has_changed_event_) {
      without_nmi_ = true;
    }
    if (fallback_ != nullptr) fallback_->correct(reading.cpu, first_row, window, drained);
    CpuAccounting& accounting = accounting_[reading.cpu];
    const RawCpu& cpu = window.cpus.emplace_back(
        accounting.settle(drained, reading, times_of(times, reading.cpu),
                          {events_.event(), events_.is_throttled(), without_nmi_}));
    if (reading.auto_rate != 0) {
      window.rates |= {reading.auto_rate, reading.auto_rate};
      stretch_periods(std::span(window.rows).subspan(first_row), accounting.stretch());
    }
    if (const auto fault = accounting.lasting_fault()) events_.give_up_cycles(reading.cpu, *fault);
    if (accounting.was_paused()) events_.resume(reading.cpu);
    // Those samples are not hidden by a tracer, and a second event would fare no better.
    if (fallback_ != nullptr && cpu.starved == 0 && !accounting.was_paused()) {
      fallback_->watch(cpu.tally);
    }
  }
  rows_ += window.rows.size();
  for (const RawRow& row : window.rows) stored_ += row.samples;
  return window;
}

std::vector<CpuChange> Sampler::choose(CpuChoice cpus) {
  std::vector<CpuChange> changes = events_.choose(std::move(cpus));
  start_afresh(changes);
  return changes;
}

std::vector<CpuChange> Sampler::follow_cpus() {
  std::vector<CpuChange> changes = events_.follow_cpus();
  start_afresh(changes);
  for (const CpuChange& change : changes) {
    if (change.kind == CpuChange::Kind::left_out) stale_.push_back(change.cpu);
  }
  return changes;
}

void Sampler::follow_settings(std::uint32_t wanted_frequency) {
  const SamplingEvent before = events_.event();
  const std::vector<CpuChange> changes = events_.follow_settings(wanted_frequency);
  start_afresh(changes);
  has_changed_event_ = events_.event() != before;
}

void Sampler::follow_rates(std::optional<CpuRates> rates) {
  for (const unsigned cpu : events_.follow_rates(std::move(rates))) {
    accounting_[cpu].restart_period();
    if (fallback_ != nullptr) fallback_->follow_period(cpu);
  }
}

void Sampler::report(Health& health) const {
  events_.report(health);
  if (is_without_nmi()) {
    health.features.push_back(
        {"nmi", false,
         "the cycles counter raises ordinary interrupts, so code that runs with interrupts off is "
         "not seen",
         "on arm64, use a kernel with CONFIG_ARM64_PSEUDO_NMI and boot it with "
         "irqchip.gicv3_pseudo_nmi=1; or use kheat latency --irq"});
  }
  program_.report(health);
  if (fallback_ != nullptr) fallback_->report(health);
  health.counters["sampler.rows"] = rows_;
  health.counters["sampler.samples_in_rows"] = stored_;
}

}  // namespace kheat
