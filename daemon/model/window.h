#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/time.h"
#include "daemon/base/host.h"
#include "daemon/model/catalog.h"
#include "daemon/model/context.h"
#include "daemon/model/event.h"
#include "daemon/model/host_facts.h"
#include "daemon/model/table.h"

namespace kheat {

// The numbers of these enums are stored in history.
enum class SamplingEvent : std::uint8_t { cpu_clock, cycles };  // a later release may add others

// Why a sample that was received could not be stored.
enum class Loss : std::uint8_t { row_table_full, stack_table_full, no_stack, ring_full };
inline constexpr std::size_t kLossCount = 4;

std::string_view name_of(Context context);
std::string_view name_of(SamplingEvent event);
std::string_view name_of(Loss loss);
std::optional<Context> context_named(std::string_view name);

// In the kernel, as opposed to user code and guests.
inline bool in_kernel(Context context) {
  return context != Context::user && context != Context::guest;
}

// In these contexts a row's thread is a bystander: it was running when the interrupt came.
inline bool is_interrupt(Context context) {
  return context == Context::softirq || context == Context::hardirq;
}

// Where history has dropped the CPU.
inline constexpr std::uint16_t kAnyCpu = 0xffff;

// How much of a measure there is.
struct Weight {
  std::uint64_t samples = 0;  // or, where nothing is sampled, occurrences
  std::int64_t value = 0;     // in the measure's unit: what sorting, percentages and alerts use
  std::uint64_t cycles = 0;   // only in CPU time that was sampled by cycles

  // A wait that spans windows has a value in each, and is an occurrence only in the last.
  bool empty() const { return samples == 0 && value == 0; }
  Weight& operator+=(const Weight& other) {
    samples += other.samples;
    value += other.value;
    cycles += other.cycles;
    return *this;
  }
  bool operator==(const Weight&) const = default;
};

// What the samples in one row share.
struct RowKey {
  StackId stack = kNone;  // user frames, then kernel frames; never kNone
  ThreadId thread = kNone;
  // Who pays: see charging.h. For user code, the file that ran; kNone inside a KVM guest.
  ImageId charged = kNone;
  std::uint16_t cpu = 0;
  Context context = Context::user;
  WorkId work = kNone;  // kNone outside the kernel

  auto operator<=>(const RowKey&) const = default;
};

struct Row : RowKey {
  Weight weight;

  const RowKey& key() const { return *this; }
  bool operator==(const Row&) const = default;
};

// What became of one CPU's samples: received = those in its rows + idle + lost.
struct CpuTally {
  std::uint16_t cpu = 0;
  Nanos covered{};  // how long it was sampled
  Nanos steal{};    // time that a hypervisor kept from it
  std::uint64_t received = 0;
  std::uint64_t idle = 0;
  std::uint64_t unseen = 0;                      // an estimate of those that the kernel withheld
  std::array<std::uint64_t, kLossCount> lost{};  // by Loss
  // The time that the lost and unseen samples stand for. Set only where the rate varies.
  Nanos missing{};

  std::uint64_t all_lost() const;
  // The same time, whether the rate varies or is the window's `frequency`.
  Nanos time_missing(std::uint32_t frequency) const;
  CpuTally& operator+=(const CpuTally& other);
  bool operator==(const CpuTally&) const = default;
};

// Adds each tally to that of its CPU. `sum` is in the order of its CPUs.
void add_tallies(std::vector<CpuTally>& sum, const std::vector<CpuTally>& tallies);

// The default rate, in Hz, and the full rate of frequency = "auto".
inline constexpr std::uint32_t kUsualFrequency = 99;

// The lowest and the highest rate at which frequency = "auto" sampled any CPU, in Hz. Both are 0
// where the rate is fixed.
struct RateRange {
  std::uint32_t lowest = 0;
  std::uint32_t highest = 0;

  bool varies() const { return highest != 0; }
  RateRange& operator|=(const RateRange& other);
  bool operator==(const RateRange&) const = default;
};

// An attachment that many windows may refer to, such as a function's machine code.
struct Blob {
  BlobId id = 0;
  std::string content;

  bool operator==(const Blob&) const = default;
};

// Half-open.
struct TimeRange {
  WallTime from{};
  WallTime to{};

  bool operator==(const TimeRange&) const = default;
};

// A stretch of samples, fully named. Never changed once it is shared. The collector's windows end
// on whole seconds of the wall clock, or sooner when cut. History's rolled-up windows are longer.
struct Window {
  WallTime start{};
  WallTime end{};
  Nanos covered{};  // the time that was sampled: end - start, less any gaps
  SamplingEvent event = SamplingEvent::cpu_clock;
  std::uint32_t frequency = 0;  // Hz; with frequency = "auto", the full rate
  RateRange rates;              // where they vary, samples differ in weight
  bool scoped = false;          // only one process tree was recorded, so idle time is not known
  bool kernel_hidden = false;   // kernel addresses were hidden, so its frames are [unknown]
  bool without_nmi = false;     // cycles were sampled by an ordinary interrupt, which code can mask

  std::shared_ptr<const Host> host;  // null in what version 1 of the format stored

  std::shared_ptr<const Catalog> catalog;
  // The table of kCpuTime, with its losses. It is by far the largest, so its rows are compact.
  std::vector<Row> rows;
  std::vector<CpuTally> cpus;
  // The CPUs that were online and deliberately not sampled, for some or all of it. In rising order.
  std::vector<unsigned> left_out;
  std::vector<MeasureTable> tables;       // every other measure
  std::map<Bound, std::uint64_t> bounds;  // how many of the samples in rows each one hurt
  HostFacts facts;

  // On their way from the collector to the store, which keeps them apart from the rows.
  std::vector<Event> events;
  std::vector<Blob> blobs;
};

using WindowPtr = std::shared_ptr<const Window>;

// How many CPUs the host had: those that were sampled and those that were left out.
std::size_t host_cpus(const Window& window);

}  // namespace kheat
