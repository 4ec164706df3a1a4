#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kheat {

// The numbers of these enums are stored in history.
enum class Unit : std::uint8_t { nanoseconds, count, bytes };
// What can tell the rows of a measure apart, and so what they can be filtered and grouped by.
enum MeasureDimension : std::uint32_t {
  kByModule = 1U << 0U,
  kByThread = 1U << 1U,  // and by its process and cgroup
  kByCpu = 1U << 2U,
  kByContext = 1U << 3U,
  kByInstruction = 1U << 4U,  // the offset of a row's last frame is where it happened
};

// Empty for a unit of a later release.
std::string_view name_of(Unit unit);

// Describes something that is measured. Views, filters, exports and alert rules know a measure only
// by this, so a new one needs a Measure and something that fills MeasureTables, and no more.
struct Measure {
  std::string name;  // as --measure takes it
  Unit unit = Unit::count;
  std::uint32_t dimensions = 0;

  std::string_view noun = "event";  // what a row counts; its plural ends in "s"
  std::string_view whole;           // for a time, what 100% is
  bool fills_cpus = false;          // a CPU has at most 100% of it
  std::string_view pprof_type;      // the pprof tools' word for it, if that is not its name
  std::string_view trace;           // the trace that must be on, as `trace.always` names it
  // It is one of perf's events. A row's `count` is its samples, and its `total` what they stand
  // for.
  bool is_event = false;
  // For when its table is full: the setting that helps, if one does, and a sentence of advice.
  std::string_view loss_setting;
  std::string_view loss_remedy;

  bool has(MeasureDimension dimension) const { return (dimensions & dimension) != 0; }
  bool is_time() const { return unit == Unit::nanoseconds; }
  // A weight's value as answers give it: seconds for a time, and otherwise unchanged.
  double amount(std::int64_t value) const {
    return static_cast<double>(value) / (is_time() ? 1e9 : 1);
  }
  bool operator==(const Measure& other) const { return name == other.name; }
  bool operator<(const Measure& other) const { return name < other.name; }
};

// trace_keys.h says what the keys of their tables mean.
extern const Measure kCpuTime, kWaits, kInterrupts, kVmExits, kVmTime, kLockWaits;

// The measure of an event, by the name that usual_event_name() gives it.
Measure event_measure(std::string name);

std::span<const Measure* const> known_measures();
// Null if no known measure has that name.
const Measure* measure_named(std::string_view name);
// The names of the traces that the known measures need, each once.
std::vector<std::string> trace_names();

// Says that a table lost this share of its occurrences, and what to do about it.
std::string describe_loss(const Measure& measure, double share);

}  // namespace kheat
