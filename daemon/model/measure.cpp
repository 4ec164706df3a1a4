#include "daemon/model/measure.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "common/event_names.h"

namespace kheat {
namespace {

constexpr std::string_view kTraceOneTree =
    "No setting enlarges it; --standalone --pid traces one process tree.";
constexpr std::array kKnownMeasures{&kCpuTime, &kWaits,  &kInterrupts,
                                    &kVmExits, &kVmTime, &kLockWaits};

}  // namespace

const Measure kCpuTime{.name = "cpu",
                       .unit = Unit::nanoseconds,
                       .dimensions = kByModule | kByThread | kByCpu | kByContext | kByInstruction,
                       .noun = "sample",
                       .whole = "one CPU",
                       .fills_cpus = true};

const Measure kWaits{
    .name = "waits",
    .unit = Unit::nanoseconds,
    .dimensions = kByModule | kByThread | kByCpu,
    .noun = "wait",
    .whole = "one thread's time",
    .pprof_type = "delay",
    .trace = "latency",
    .loss_setting = "trace.wait_threshold",
    .loss_remedy = "Raise --threshold or trace.wait_threshold, so that fewer need a stack."};

const Measure kInterrupts{.name = "interrupts",
                          .unit = Unit::nanoseconds,
                          .dimensions = kByModule | kByCpu | kByContext,
                          .noun = "handler run",
                          .whole = "one CPU",
                          .fills_cpus = true,
                          .trace = "irq",
                          .loss_remedy = kTraceOneTree};

const Measure kVmExits{.name = "vm-exits",
                       .unit = Unit::nanoseconds,
                       .dimensions = kByThread,
                       .noun = "VM exit",
                       .whole = "one vCPU",
                       .trace = "kvm",
                       .loss_remedy = kTraceOneTree};

const Measure kVmTime{.name = "vm-time",
                      .unit = Unit::nanoseconds,
                      .dimensions = kByThread,
                      .whole = "one vCPU",
                      .trace = "kvm"};

const Measure kLockWaits{.name = "locks",
                         .unit = Unit::nanoseconds,
                         .dimensions = kByModule | kByThread | kByCpu | kByContext,
                         .noun = "lock wait",
                         .whole = "one thread's time",
                         .pprof_type = "delay",
                         .trace = "locks",
                         .loss_remedy = kTraceOneTree};

Measure event_measure(std::string name) {
  const bool is_clock = plain_event_name(name).ends_with("-clock");
  return {.name = std::move(name),
          .unit = is_clock ? Unit::nanoseconds : Unit::count,
          .dimensions = kCpuTime.dimensions,
          .whole = is_clock ? kCpuTime.whole : "",
          .is_event = true};
}

std::string_view name_of(Unit unit) {
  constexpr std::array<std::string_view, 3> kNames{"nanoseconds", "count", "bytes"};
  const auto number = static_cast<std::size_t>(unit);
  return number < kNames.size() ? kNames[number] : std::string_view();
}

std::span<const Measure* const> known_measures() { return kKnownMeasures; }

const Measure* measure_named(std::string_view name) {
  const auto* found = std::ranges::find(kKnownMeasures, name, &Measure::name);
  return found != kKnownMeasures.end() ? *found : nullptr;
}

std::vector<std::string> trace_names() {
  std::vector<std::string> names;
  for (const Measure* measure : kKnownMeasures) {
    if (!measure->trace.empty() && std::ranges::count(names, measure->trace) == 0) {
      names.emplace_back(measure->trace);
    }
  }
  return names;
}

std::string describe_loss(const Measure& measure, double share) {
  return fmt::format("{:.0f}% of {}s found no room in the kernel's table, and are in no row.{}{}",
                     100 * share, measure.noun, measure.loss_remedy.empty() ? "" : " ",
                     measure.loss_remedy);
}

}  // namespace kheat
