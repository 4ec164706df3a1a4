#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "common/time.h"
#include "daemon/model/catalog.h"
#include "daemon/model/context.h"
#include "daemon/model/measure.h"

// The form in which a window holds any measure: waits, interrupt handlers, VM exits.
namespace kheat {

enum class Bound : std::uint8_t;  // see bounds.h

// Some occurrences of one thing, and how large they were, in their measure's unit.
struct Amounts {
  std::uint64_t count = 0;
  std::int64_t total = 0;
  std::int64_t smallest = 0;
  std::int64_t largest = 0;
  // Occupied buckets of a logarithmic scale, in rising order, each with its count. May be empty.
  std::vector<std::pair<std::uint16_t, std::uint64_t>> histogram;

  void add(const Amounts& other);
  bool operator==(const Amounts&) const = default;
};

// The histogram's scale: eight buckets to each power of two.
std::uint16_t bucket_of(std::int64_t amount);
// One occurrence.
Amounts amounts_of(std::int64_t amount);
// The amount that this share of the occurrences does not exceed, to within 7%.
std::int64_t quantile(const Amounts& amounts, double share);

// Rows with equal keys add up. A field that a table does not use, or history dropped, is 0.
struct TableKey {
  LabelId what = kNone;     // the cause of a wait, an interrupt handler, an exit reason
  LabelId subject = kNone;  // a VM's name
  StackId stack = kNone;    // where there is none, views show `what` in its place
  ThreadId thread = kNone;
  ThreadId waker = kNone;
  ImageId charged = kNone;
  std::uint32_t cpu = 0;            // for a measure that is not by CPU, something else: a vCPU
  std::uint32_t flags = 0;          // each measure defines its own
  std::uint64_t number = 0;         // a guest's I/O port or MMIO address
  Context context = Context::user;  // for a measure that is by context
  WorkId work = kNone;              // where there is a stack

  auto operator<=>(const TableKey&) const = default;
};

struct TableRow {
  TableKey key;
  Amounts amounts;

  bool operator==(const TableRow&) const = default;
};

// A window has one for each measure that was on during it.
struct MeasureTable {
  Measure measure;
  Nanos covered{};         // how long it was on
  Nanos cost{};            // the CPU time that measuring took
  std::uint64_t lost = 0;  // occurrences that found no room
  std::vector<TableRow> rows;
  std::map<Bound, std::uint64_t> bounds;  // how many of the occurrences in rows each one hurt

  // How many occurrences its rows hold. `lost` is not included.
  std::uint64_t occurrences() const;
  bool operator==(const MeasureTable&) const = default;
};

}  // namespace kheat
