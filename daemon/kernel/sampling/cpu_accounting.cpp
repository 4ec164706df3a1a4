#include "daemon/kernel/sampling/cpu_accounting.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace kheat {
namespace {

// No processor runs this many times slower than its top speed.
constexpr int kGreatestSlowdown = 20;
// /proc/stat moves in steps of 10 ms, so less busy time than this may be none.
constexpr Nanos kCertainlyBusy = 200 * kMillisecond;
constexpr Nanos kPatienceWithCounter = 2500 * kMillisecond;
// A counter that runs for less of the time is shared, and one that counts more never stops.
constexpr double kNearlyAll = 0.9;
constexpr Nanos kMostCarried = 200 * kMillisecond;

// At top speed.
Nanos time_of_cycles(const CpuReading& reading, std::uint64_t cycles) {
  return Nanos(std::llround(static_cast<double>(cycles) / reading.top_speed * 1e9));
}

double share_running(const CpuReading& reading) {
  return reading.covered > 0ns ? ratio(reading.running, reading.covered) : 1;
}

double per_nanosecond(std::uint64_t cycles, Nanos time) {
  return static_cast<double>(cycles) / static_cast<double>(std::max(time, 1ns).count());
}

// What one drain proves about the speed of the cycles counter.
void bound_speed(const CpuReading& reading, bool without_nmi, bool count_short, RawCpu& cpu) {
  const double top = cpu.usual = reading.top_speed / 1e9;
  const double mean = per_nanosecond(
      reading.counted, scaled(reading.covered - cpu.tally.steal, share_running(reading)));
  cpu.slowest = std::max(count_short && !without_nmi ? 0 : mean, top / kGreatestSlowdown);
  // A counter that never stops, as with idle=poll, tells the speed by itself.
  if (mean >= kNearlyAll * top) {
    cpu.fastest = mean;
    return;
  }
  // Boost can pass the speed that cpufreq gives. Where idle cycles are left in, it is no evidence.
  cpu.fastest = without_nmi ? top : 2 * top;
  if (cpu.busy_time < kCertainlyBusy) return;
  // So much busy time overrules the past, which lags behind a clock that has just changed.
  const double lately = per_nanosecond(cpu.busy_period, cpu.busy_time);
  cpu.fastest =
      std::min({cpu.fastest, per_nanosecond(reading.counted, cpu.busy_time), lately / kNearlyAll});
  cpu.slowest = std::max(cpu.slowest, std::min(cpu.fastest, lately * kNearlyAll));
}

}  // namespace

RawCpu CpuAccounting::settle(const DrainedCpu& drained, const CpuReading& reading,
                             const std::optional<CpuTimes>& times, const SamplingMethod& method) {
  RawCpu cpu = drained.raw;
  cpu.tally.covered = reading.covered;
  add_times(times, cpu);
  if (method.event == SamplingEvent::cycles) {
    settle_cycles(drained, reading, method, cpu);
  } else {
    settle_clock(drained, reading, method.throttled, cpu);
  }
  find_stretch(drained, reading, method.event != SamplingEvent::cycles);
  if (reading.auto_rate != 0) {
    cpu.tally.missing = static_cast<std::int64_t>(cpu.tally.all_lost() + cpu.tally.unseen) *
                        time_of_cycles(reading, reading.period);
  }
  return cpu;
}

// The old event's unfinished period is no withheld sample, however many new periods it equals.
void CpuAccounting::restart_period() {
  unsampled_ = 0;
  unsampled_work_ = busy_since_sample_ = {};
}

// Each change of rate drops a period that has not run out, which at 5 Hz is a fifth of a second. So
// a sample's weight is not its period, but its share of all that was counted.
void CpuAccounting::find_stretch(const DrainedCpu& drained, const CpuReading& reading,
                                 bool by_clock) {
  stretch_ = 1;
  // A drain that is shorter than a period holds a sample only by chance. That sample's whole period
  // makes up for the drains that hold none.
  const bool is_brief = by_clock && reading.covered < Nanos(reading.period);
  if (reading.auto_rate != 0 && !is_brief && drained.all_period != 0) {
    stretch_ = static_cast<double>(std::max<std::int64_t>(unweighed_, drained.all_samples)) /
               static_cast<double>(drained.all_period);
  }
  // A lightly loaded CPU takes many drains to count a period of cycles. One that never gets there
  // between two changes must not have all its past blamed on its next sample.
  const bool carries = reading.auto_rate != 0 && !by_clock && drained.all_period == 0;
  const auto most = static_cast<std::int64_t>(reading.top_speed * to_seconds(kMostCarried));
  unweighed_ = carries ? std::min(unweighed_, most) : 0;
}

void CpuAccounting::add_times(const std::optional<CpuTimes>& times, RawCpu& cpu) {
  const Nanos covered = cpu.tally.covered;
  cpu.busy_time = covered;
  if (times && times_) {
    cpu.tally.steal = std::clamp(times->steal - times_->steal, 0ns, covered);
    // /proc/stat moves in steps of 10 ms. Carrying an overshoot forward keeps the sums right.
    const Nanos resting = times->resting - times_->resting + overstated_rest_;
    const Nanos busy = covered - cpu.tally.steal - resting;
    cpu.busy_time = std::clamp(busy, 0ns, covered);
    overstated_rest_ = std::clamp(-busy, 0ns, 30 * kMillisecond);
  }
  times_ = times;
}

std::uint64_t CpuAccounting::withheld(std::uint64_t counted, const DrainedCpu& drained,
                                      std::uint64_t period) {
  unsampled_ += static_cast<std::int64_t>(counted) - static_cast<std::int64_t>(drained.all_period);
  // Up to one period has not yet run out, and one sample may have gone to the next window.
  const auto step = static_cast<std::int64_t>(period);
  unsampled_ = std::max(unsampled_, -step);
  const std::int64_t missed = std::max<std::int64_t>(unsampled_ / step - 1, 0);
  unsampled_ -= missed * step;
  unweighed_ += static_cast<std::int64_t>(counted) - missed * step;
  return static_cast<std::uint64_t>(missed);
}

// `excess` is the busy time less the time that samples stand for. Gives it in periods, up to
// `most`.
std::uint64_t CpuAccounting::work_without_samples(Nanos excess, Nanos period, std::uint64_t most) {
  unsampled_work_ += excess;
  const auto samples = std::min<std::uint64_t>(most, std::max(unsampled_work_, 0ns) / period);
  unsampled_work_ =
      std::clamp(unsampled_work_ - static_cast<std::int64_t>(samples) * period, -period, period);
  return samples;
}

void CpuAccounting::settle_clock(const DrainedCpu& drained, const CpuReading& reading,
                                 bool throttled, RawCpu& cpu) {
  // Not by the event's count, which newer kernels stop during a pause.
  const std::uint64_t missed = withheld(reading.covered.count(), drained, reading.period);

  // Samples that would have found the CPU at rest are no loss.
  const Nanos period(reading.period);
  cpu.tally.unseen = work_without_samples(cpu.busy_time + cpu.tally.steal - Nanos(cpu.busy_period),
                                          period, missed);
  const std::uint64_t at_rest = missed - cpu.tally.unseen;
  paused_ = at_rest > 2 && static_cast<std::int64_t>(at_rest) * period > reading.covered / 10;

  // A pause lasts into the work that ends it. The cap keeps work that is never sampled, such as
  // interrupt handlers, from being blamed on the little that is.
  if (paused_) cpu.slowest = 0.8;
  if (throttled) cpu.slowest = 1.0 / kGreatestSlowdown;
}

// Busy time for which no counter ran, or in which one has stayed silent for longer than the slowest
// clock explains.
Nanos CpuAccounting::time_without_counter(const DrainedCpu& drained, const CpuReading& reading,
                                          Nanos busy) {
  const Nanos counted = scaled(busy, share_running(reading));
  const Nanos silence =
      std::max(kGreatestSlowdown * time_of_cycles(reading, reading.period), kCertainlyBusy);
  const bool was_silent = busy_since_sample_ > silence;
  busy_since_sample_ = drained.all_samples > 0 ? 0ns : busy_since_sample_ + counted;

  const bool silent = busy_since_sample_ > silence;
  paused_ = silent && !was_silent;
  if (silent || share_running(reading) < kNearlyAll) {
    fault_ = silent ? CounterFault::silent : CounterFault::shared;
    faulty_for_ += reading.covered;
  } else {
    faulty_for_ = std::max(faulty_for_ - reading.covered, 0ns);
  }
  if (!silent) return busy - counted;
  return was_silent ? busy : busy - counted + busy_since_sample_;
}

// A counter that runs at rest reaches the kernel's rate limit there, as cpu-clock does. Its count
// stops during the pause, which lasts into the work that ends it.
bool CpuAccounting::may_have_paused(const CpuReading& reading, Nanos busy, bool throttled) {
  const Nanos counted = time_of_cycles(reading, reading.counted);
  if (counted > scaled(busy + 20 * kMillisecond, 1.5)) counts_at_rest_ = true;
  return (throttled || counts_at_rest_) && counted < scaled(reading.running, kNearlyAll);
}

void CpuAccounting::settle_cycles(const DrainedCpu& drained, const CpuReading& reading,
                                  const SamplingMethod& method, RawCpu& cpu) {
  const Nanos period = time_of_cycles(reading, reading.period);
  const Nanos uncounted = time_without_counter(drained, reading, cpu.busy_time);
  starved_ += ratio(uncounted, period);
  cpu.starved = static_cast<std::uint64_t>(starved_);
  starved_ -= static_cast<double>(cpu.starved);
  const std::uint64_t missed = withheld(reading.counted, drained, reading.period);
  const bool silent = uncounted > 0ns && drained.all_samples == 0;
  cpu.tally.unseen = silent ? std::max(missed, cpu.starved) : missed + cpu.starved;
  cpu.busy_time = std::max(cpu.busy_time - uncounted, 0ns);

  // With an NMI all work can be sampled, so the samples also stand for what a pause has missed.
  // Without one, that time cannot be told from the time of interrupt handlers.
  const bool count_short = may_have_paused(reading, cpu.busy_time, method.throttled);
  if (count_short && method.without_nmi) {
    const Nanos sampled = time_of_cycles(reading, cpu.busy_period + missed * reading.period);
    cpu.tally.unseen += work_without_samples(cpu.busy_time - sampled, period, UINT64_MAX);
  }

  // The cycles of the busy time are all but those of the idle loop. Without an NMI, the samples of
  // interrupt handlers land in that loop too, so nothing is taken off.
  auto worked = static_cast<std::int64_t>(reading.counted) - overstated_idle_;
  if (!method.without_nmi) {
    worked -= static_cast<std::int64_t>(drained.all_period - cpu.busy_period);
  }
  cpu.busy_period = std::max<std::int64_t>(worked, 0);
  overstated_idle_ =
      std::clamp<std::int64_t>(-worked, 0, static_cast<std::int64_t>(reading.period));
  bound_speed(reading, method.without_nmi, count_short, cpu);
}

std::optional<CounterFault> CpuAccounting::lasting_fault() const {
  return faulty_for_ >= kPatienceWithCounter ? fault_ : std::nullopt;
}

}  // namespace kheat
