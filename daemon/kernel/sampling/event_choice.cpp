#include "daemon/kernel/sampling/event_choice.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "common/text.h"
#include "daemon/base/files.h"
#include "daemon/kernel/cpus.h"
#include "daemon/kernel/privileges.h"

namespace kheat {
namespace {

constexpr Backoff::Pace kTrialPace{.first = 10 * kSecond, .longest = 10 * kMinute};
constexpr Nanos kShortestCount = 200 * kMillisecond;

// In Hz. A figure outside the range is a fault of the firmware or the counter.
constexpr double kLowestClock = 1e8;
constexpr double kUsualClock = 3e9;
constexpr double kHighestClock = 1e10;

double plausible_clock(double hertz) {
  return hertz >= kLowestClock && hertz <= kHighestClock ? hertz : kUsualClock;
}

perf_event_attr event_attributes(std::uint32_t type, std::uint64_t config) {
  perf_event_attr attributes{};
  attributes.type = type;
  attributes.config = config;
  attributes.read_format = kPerfCountFormat;
  attributes.disabled = 1;
  return attributes;
}

}  // namespace

EventChoice::EventChoice(PerfCalls& calls, std::string root, bool allow_cycles,
                         const std::vector<unsigned>& cpus)
    : calls_(calls), root_(std::move(root)) {
  obstacle_ = allow_cycles ? obstacle_to_opening(cpus)
                           : Obstacle{"turned off in the configuration",
                                      "take \"cycles\" out of sampling.disable"};
  if (!obstacle_) return;
  event_ = SamplingEvent::cpu_clock;
  if (const int failure = probe(attributes(cpus.front()), cpus.front())) {
    throw perf_failure(root_, cpus.front(), failure);
  }
}

perf_event_attr EventChoice::cycles_on(unsigned cpu) const {
  const std::uint64_t pmu = hybrid_pmu_of(root_, cpu);
  return event_attributes(PERF_TYPE_HARDWARE,
                          pmu << PERF_PMU_TYPE_SHIFT | PERF_COUNT_HW_CPU_CYCLES);
}

perf_event_attr EventChoice::attributes(unsigned cpu) const {
  if (event_ == SamplingEvent::cycles) return cycles_on(cpu);
  return event_attributes(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK);
}

// With a period, since a PMU without an interrupt counts but refuses to sample.
int EventChoice::probe(const perf_event_attr& attributes, unsigned cpu) {
  perf_event_attr sampling = attributes;
  sampling.sample_period = kSecond.count();
  const int fd = calls_.open(sampling, cpu);
  const UniqueFd closer(fd);
  return fd < 0 ? -fd : 0;
}

// KVM then refuses to create a vCPU while any event counts in guests.
std::optional<EventChoice::Obstacle> EventChoice::guests_own_pmu() const {
  for (const std::string_view module : {"kvm_intel", "kvm_amd"}) {
    const auto setting =
        read_file(fmt::format("{}/sys/module/{}/parameters/enable_mediated_pmu", root_, module));
    if (setting && setting->starts_with('Y')) {
      return Obstacle{
          "KVM hands the PMU to its guests, and counting cycles would stop them starting",
          fmt::format("load {} without enable_mediated_pmu", module), true};
    }
  }
  return std::nullopt;
}

std::optional<EventChoice::Obstacle> EventChoice::obstacle_to_opening(
    const std::vector<unsigned>& cpus) {
  if (auto obstacle = guests_own_pmu()) return obstacle;
  for (const unsigned cpu : cpus) {
    const int failure = probe(cycles_on(cpu), cpu);
    // A CPU may go offline at any moment.
    if (failure == 0 || (failure == ENODEV && cpu != cpus.front())) continue;
    const bool has_pmu = failure != ENOENT && failure != ENODEV;
    return Obstacle{
        has_pmu ? fmt::format("CPU {} cannot sample cycles ({})", cpu, errno_text(failure))
                : "no PMU counts cycles here",
        "in a virtual machine, expose the PMU (QEMU: -cpu host,pmu=on)", failure == EBUSY, cpu};
  }
  return std::nullopt;
}

double EventChoice::measure_clock() {
  const PerfCount count = calls_.count_while_spinning(
      event_attributes(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES), 3 * kMillisecond);
  if (count.running <= 0ns) return kUsualClock;
  return plausible_clock(static_cast<double>(count.value) / to_seconds(count.running));
}

// A clock that can vary has a cpufreq driver, which knows its top. Any other is measured.
double EventChoice::top_speed(unsigned cpu) {
  if (event_ != SamplingEvent::cycles) return kSecond.count();
  if (const auto known = clocks_.find(cpu); known != clocks_.end()) return known->second;
  const auto kilohertz = read_number(
      fmt::format("{}/sys/devices/system/cpu/cpu{}/cpufreq/cpuinfo_max_freq", root_, cpu));
  if (kilohertz) return clocks_[cpu] = plausible_clock(1e3 * static_cast<double>(*kilohertz));
  if (!measured_clock_) measured_clock_ = measure_clock();
  return clocks_[cpu] = *measured_clock_;
}

// It never falls: a period that suited a slow moment would overfill the tables in a fast one.
bool EventChoice::saw_count(unsigned cpu, std::uint64_t count, Nanos time) {
  constexpr double kWorthANewPeriod = 1.1;
  if (event_ != SamplingEvent::cycles || time < kShortestCount) return false;
  const double speed = static_cast<double>(count) / to_seconds(time);
  if (speed < kWorthANewPeriod * top_speed(cpu) || speed > kHighestClock) return false;
  clocks_[cpu] = speed;
  return true;
}

void EventChoice::give_up_cycles(unsigned cpu, CounterFault fault) {
  if (fault == CounterFault::shared) {
    obstacle_ = {fmt::format("other perf events leave no counter free on CPU {}", cpu),
                 "stop those events; kheatd then returns to cycles", true, cpu};
  } else {
    obstacle_ = {fmt::format("the cycles counter of CPU {} gave no samples while it was busy", cpu),
                 "check the PMU that the firmware or the hypervisor offers, and restart kheatd"};
  }
}

bool EventChoice::passes_trial(const std::vector<unsigned>& cpus) {
  if (!trial_) {
    if (!trial_pause_.allows(calls_.now())) return false;
    trial_pause_.fail(calls_.now(), kTrialPace);
    if (obstacle_to_opening(cpus)) return false;
    const unsigned cpu = std::ranges::count(cpus, obstacle_->cpu) != 0 ? obstacle_->cpu : cpus[0];
    perf_event_attr counting = cycles_on(cpu);
    counting.disabled = 0;
    trial_ = UniqueFd(calls_.open(counting, cpu));
    return false;
  }
  const std::optional<PerfCount> count = calls_.read(trial_.get());
  if (count && count->enabled < kShortestCount) return false;
  trial_.reset();
  return count && count->value > 0 && count->running >= count->enabled - count->enabled / 50;
}

bool EventChoice::reconsider(const std::vector<unsigned>& cpus) {
  if (event_ == SamplingEvent::cycles) {
    if (!obstacle_) obstacle_ = guests_own_pmu();
    if (!obstacle_) return false;
    trial_pause_.fail(calls_.now(), kTrialPace);
    event_ = SamplingEvent::cpu_clock;
    return true;
  }
  if (!obstacle_->may_pass || cpus.empty() || !passes_trial(cpus)) return false;
  obstacle_.reset();
  event_ = SamplingEvent::cycles;
  return true;
}

FeatureState EventChoice::health() const {
  if (event_ == SamplingEvent::cycles) return {"cycles", true};
  return {
      "cycles", false,
      obstacle_->reason + ", so cpu-clock is used: code that runs with interrupts off is not seen",
      obstacle_->fix};
}

}  // namespace kheat
