#pragma once

#include <cstdint>
#include <cstring>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "bpf/common/thread.h"
#include "bpf/tracers/trace_table.h"
#include "daemon/kernel/bpf/bpf_maps.h"
#include "daemon/kernel/bpf/cpu_places.h"
#include "daemon/kernel/sampling/raw_samples.h"
#include "daemon/model/table.h"

// Reads the table that bpf/tracers/trace_table.h describes.
namespace kheat {

// What one CPU timed at one place.
struct TraceSite {
  std::vector<std::uint64_t> words;  // the tracer's description of the place
  std::uint16_t cpu = 0;
  SampleSpan span;
  Amounts amounts;
};

// What was traced between two drains.
struct TraceDrain {
  Nanos cost{};
  Nanos blind{};  // for this long, nothing could be seen
  std::uint64_t lost = 0;
  std::map<unsigned, std::uint64_t> thinned;  // by CPU: see bpf/tracers/budget.bpf.h
  std::vector<TraceSite> sites;
  std::vector<std::uint64_t> listing;  // what the tracer's task iterator wrote at the end
  std::vector<std::uint64_t> opening;  // in the first drain, what it wrote at the start
};

// The structure that these words start with, if there are enough of them.
template <typename Record>
std::optional<Record> record_in(std::span<const std::uint64_t> words) {
  if (words.size_bytes() < sizeof(Record)) return std::nullopt;
  Record record{};
  std::memcpy(&record, words.data(), sizeof(record));
  return record;
}

template <typename Record>
inline constexpr std::size_t kWordsIn = sizeof(Record) / sizeof(std::uint64_t);

// Sizes the parts so that all of them take about `bytes`, but none less than 64 KiB.
trace_table_settings trace_table_settings_for(unsigned cpus, unsigned lanes, std::size_t bytes);

// Adds the sites in one part, and empties it.
void take_sites(std::span<std::uint64_t> part, std::uint32_t slots, std::uint16_t cpu,
                std::vector<TraceSite>& sites);

// The tables of a loaded tracer. One thread at a time. Draining makes no system call.
class TraceTables {
 public:
  TraceTables(const BpfMaps& maps, const trace_table_settings& settings, const CpuPlaces& places,
              trace_table_control& control);

  // Until this is called, the programs do nothing.
  void start();
  // Flips the generations, and takes all that is in the idle one.
  TraceDrain drain();

 private:
  trace_table_settings settings_;
  std::vector<unsigned> cpus_;  // by place
  trace_table_control& control_;
  MappedArray parts_;
  MappedArray lanes_;
  std::uint64_t cost_ = 0;
  std::uint64_t lost_ = 0;
  std::vector<std::uint64_t> thinned_;  // by lane
};

}  // namespace kheat
