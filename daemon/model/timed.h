#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "common/time.h"
#include "daemon/model/catalog.h"

// What is traced and timed exactly instead of sampled: waits, interrupt handlers and VM exits.
namespace kheat {

// The durations of some occurrences of one thing.
struct Timing {
  std::uint64_t count = 0;
  Nanos total{};
  Nanos shortest{};
  Nanos longest{};
  // Occupied buckets of a logarithmic scale, in rising order, each with its count.
  std::vector<std::pair<std::uint16_t, std::uint64_t>> histogram;

  void add(const Timing& other);

  bool operator==(const Timing&) const = default;
};

// The numbers are stored in history.
enum class Trace : std::uint8_t { waits, interrupts, vm_exits, vm_time };

// Rows with equal keys add up. A field that a table does not use, or history dropped, is 0.
struct TimedKey {
  LabelId what = kNone;     // the cause of a wait, an interrupt handler, an exit reason
  LabelId subject = kNone;  // a VM's name
  StackId stack = kNone;
  ThreadId thread = kNone;
  ThreadId waker = kNone;
  ImageId charged = kNone;
  std::uint32_t cpu = 0;     // or the vCPU
  std::uint32_t flags = 0;   // each table defines its own
  std::uint64_t number = 0;  // a guest's I/O port or MMIO address

  auto operator<=>(const TimedKey&) const = default;
};

struct TimedRow {
  TimedKey key;
  Timing timing;

  bool operator==(const TimedRow&) const = default;
};

// A window has a table for each trace that was on during it.
struct TimedTable {
  Trace trace = Trace::waits;
  Nanos covered{};         // how long it was on
  Nanos cost{};            // the CPU time that the tracing took
  std::uint64_t lost = 0;  // occurrences that found no room
  std::vector<TimedRow> rows;

  bool operator==(const TimedTable&) const = default;
};

}  // namespace kheat
