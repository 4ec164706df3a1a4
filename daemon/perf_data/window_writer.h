#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <memory>
#include <set>
#include <vector>

#include "daemon/base/hash.h"
#include "daemon/perf_data/event_plan.h"
#include "daemon/perf_data/naming/sample_namer.h"
#include "daemon/store/recording/writer.h"

namespace kheat::perf {

// Adds named samples up into windows, and writes those to a file as a recording.
//
// A recording folds a window that has too many rows, which would change the counts of functions. So
// a window here ends early instead, as soon as it is that full. Windows share the namer's catalog
// until that is full too, so memory is bounded by one block and one catalog.
class WindowWriter {
 public:
  // The plan and the namer must outlive it. The first window starts at `start`.
  WindowWriter(const Header& header, const EventPlan& plan, SampleNamer& namer, WallTime start,
               int fd);

  // Call it before a sample is named, since it may have the namer start another catalog.
  void advance(WallTime time);
  void add(std::size_t event, const NamedSample& sample, std::uint32_t cpu, std::uint64_t period);
  void add_lost(std::size_t event, std::uint32_t cpu, std::uint64_t samples);

  void finish(WallTime end, std::span<const Event> events);

 private:
  struct Key {
    RowKey row;
    std::uint32_t table = 0;  // counted from 1; 0 for CPU time

    bool operator==(const Key&) const = default;
    friend std::size_t hash_value(const Key& key) {
      return mix_into(mix_into(key.row.stack, std::uint64_t{key.table} << 32U | key.row.thread),
                      std::uint64_t{key.row.cpu} << 32U | key.row.work);
    }
  };

  void open_window(WallTime start);
  void close_window(WallTime end);
  void write_block();
  std::uint16_t cpu_number(std::uint32_t cpu) const;
  CpuTally& tally_of(std::uint16_t cpu);

  const EventPlan& plan_;
  SampleNamer& namer_;
  std::shared_ptr<const Host> host_;
  std::vector<CpuTally> no_samples_;         // a tally for each CPU, and last one for kAnyCpu
  std::vector<std::uint16_t> tally_of_cpu_;  // its place there
  RecordingWriter writer_;
  int fd_;

  Window open_;
  WallTime open_until_{};
  std::size_t open_table_rows_ = 0;
  boost::unordered_flat_map<Key, std::uint32_t> places_;  // of the open window's rows, plus 1
  std::vector<Window> closed_;
  std::size_t closed_load_ = 0;
};

}  // namespace kheat::perf
