#include "daemon/model/traced.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace kheat {
namespace {

constexpr int kBucketBits = 3;
constexpr int kBucketsPerOctave = 1 << kBucketBits;

double middle_of_bucket(int bucket) {
  const int shift = std::max(bucket / kBucketsPerOctave - 1, 0);
  const double first = bucket - shift * kBucketsPerOctave;
  return shift == 0 ? first : std::ldexp(first + 0.5, shift);
}

}  // namespace

std::string_view name_of(VmTime time) {
  constexpr std::array<std::string_view, kVmTimeCount> kNames{
      "guest", "kvm", "vmm", "run_queue", "blocked", "halted", "polling", "vhost"};
  return kNames.at(static_cast<std::size_t>(time));
}

std::string_view name_of(Trace trace) {
  if (trace == Trace::waits) return "latency";
  return trace == Trace::interrupts ? "irq" : "kvm";
}

std::string_view kind_of_wait(std::uint32_t flags) {
  if ((flags & kWaitQueued) != 0) return "run_queue";
  return (flags & kWaitIdle) != 0 ? "idle" : "blocked";
}

std::uint64_t occurrences_in(const TimedTable& table) {
  std::uint64_t count = 0;
  for (const TimedRow& row : table.rows) count += row.timing.count;
  return count;
}

std::string describe_loss(Trace trace, double share) {
  const std::string_view subject =
      trace == Trace::waits ? "waits" : (trace == Trace::interrupts ? "handler runs" : "VM exits");
  return fmt::format("{:.0f}% of {} found no room in the kernel's table, and are in no row. {}",
                     100 * share, subject,
                     trace == Trace::waits
                         ? "Raise --threshold or trace.wait_threshold, so that fewer need a stack."
                         : "No setting enlarges it; --standalone --pid traces one process tree.");
}

std::uint16_t bucket_of(Nanos duration) {
  const auto value = static_cast<std::uint64_t>(std::max(duration, 0ns).count());
  const auto shift = std::bit_width(value >> (kBucketBits + 1U));
  return static_cast<std::uint16_t>(shift * kBucketsPerOctave + (value >> shift));
}

Timing timing_of(Nanos duration) {
  return {1, duration, duration, duration, {{bucket_of(duration), 1}}};
}

Nanos quantile(const Timing& timing, double share) {
  double left = std::ceil(share * static_cast<double>(timing.count));
  if (left >= static_cast<double>(timing.count)) return timing.longest;
  for (const auto& [bucket, count] : timing.histogram) {
    left -= static_cast<double>(count);
    if (left > 0) continue;
    const double middle = middle_of_bucket(bucket);
    if (middle >= static_cast<double>(timing.longest.count())) break;
    return std::max(Nanos(static_cast<std::int64_t>(middle)), timing.shortest);
  }
  return timing.longest;
}

}  // namespace kheat
