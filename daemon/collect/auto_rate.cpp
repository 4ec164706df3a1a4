#include "daemon/collect/auto_rate.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace kheat {
namespace {

// A need is repeated after each window, and the level falls only at the end of one.
constexpr Nanos kFullRateHold = 4500 * kMillisecond;
constexpr Nanos kEvidenceHold = 1500 * kMillisecond;
constexpr Nanos kHoldAfterLoad = 10 * kSecond;

// A CPU is idle once it has been busy for less than this share of every window for so long.
constexpr double kIdleShare = 0.1;
constexpr Nanos kIdleAfter = 10 * kSecond;
// /proc/stat moves in steps of 10 ms, which in a window that is cut short would look like work.
constexpr Nanos kLeastBusyTime = 20 * kMillisecond;

// The daemon names every sample, so a large host gets less for each CPU.
std::uint32_t evidence_frequency(std::size_t cpus) {
  constexpr std::size_t kSamplesPerSecond = 16'000;
  return static_cast<std::uint32_t>(
      std::clamp<std::size_t>(kSamplesPerSecond / std::max<std::size_t>(cpus, 1), 149, 299));
}

}  // namespace

AutoRate::AutoRate(MonoTime now)
    : full_{now + kFullRateHold, "it has just started"},
      chosen_at_(now),
      state_{{RateLevel::full, full_.reason}, kUsualFrequency, kUsualFrequency} {}

void AutoRate::raise(const RateNeed& need, MonoTime now) {
  if (need.level == RateLevel::calm) return;
  full_ = {std::max(full_.until, now + kFullRateHold), need.reason};
  if (need.level == RateLevel::evidence && evidence_windows_.take(now)) {
    evidence_ = {now + kEvidenceHold, need.reason};
  }
}

void AutoRate::note_loads(std::span<const Event> events, MonoTime now) {
  for (const Event& event : events) {
    if (event.kind != EventKind::load) continue;
    const bool is_module = event.image_kind == ImageKind::module;
    // Container runtimes and systemd load BPF programs all the time.
    if (!is_module &&
        (event.image_kind != ImageKind::bpf || now < loaded_until_ || !bpf_loads_.take(now))) {
      continue;
    }
    loaded_until_ = now + kHoldAfterLoad;
    full_ = {loaded_until_,
             fmt::format("{} {} was loaded", is_module ? "module" : "BPF program", event.name)};
  }
}

void AutoRate::note_cpus(std::span<const RawCpu> cpus, SamplingEvent event) {
  std::map<unsigned, Nanos> idle_for;
  for (const RawCpu& cpu : cpus) {
    const Nanos covered = cpu.tally.covered;
    // The cycles counter stops on an idle CPU, so it takes no samples there in any case.
    const bool is_idle = event == SamplingEvent::cpu_clock &&
                         cpu.busy_time <= std::max(scaled(covered, kIdleShare), kLeastBusyTime);
    idle_for.emplace_hint(idle_for.end(), cpu.tally.cpu,
                          is_idle ? idle_for_[cpu.tally.cpu] + covered : 0ns);
  }
  idle_for_ = std::move(idle_for);
}

RateLevel AutoRate::level_at(MonoTime now) const {
  if (now < evidence_.until) return RateLevel::evidence;
  return now < full_.until ? RateLevel::full : RateLevel::calm;
}

CpuRates AutoRate::choose(MonoTime now) {
  state_.time_at.at(static_cast<std::size_t>(state_.need.level)) +=
      now - std::exchange(chosen_at_, now);
  CpuRates rates{kUsualFrequency, kUsualFrequency};
  const RateLevel level = level_at(now);
  state_.need = {level, full_.reason};
  if (level == RateLevel::calm) {
    rates = {kCalmFrequency, kIdleFrequency};
    state_.need.reason.clear();
  } else if (level == RateLevel::evidence) {
    rates.busy = evidence_frequency(idle_for_.size());
    state_.need.reason = evidence_.reason;
  }
  for (const auto& [cpu, time] : idle_for_) {
    if (time >= kIdleAfter && rates.idle != rates.busy) rates.idle_cpus.push_back(cpu);
  }
  state_.frequency = rates.busy;
  state_.idle_frequency = rates.idle;
  state_.idle_cpus = static_cast<std::uint32_t>(rates.idle_cpus.size());
  return rates;
}

}  // namespace kheat
