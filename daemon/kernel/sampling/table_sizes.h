#pragma once

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "bpf/sampler/sampler.h"

// How much memory the kernel holds for each CPU.
namespace kheat {

// The tables are drained after this many samples per CPU. At higher rates they are drained several
// times a window instead of growing.
constexpr std::uint32_t samples_per_drain(std::uint32_t samples_per_window) {
  return std::clamp<std::uint32_t>(samples_per_window, 100, 250);
}

// Room for twice the expected samples, in case a drain comes late, even if no two samples share a
// row. A multiple of eight rows fills whole cache lines.
constexpr std::uint32_t table_rows_for(std::uint32_t samples_per_window) {
  return (2 * samples_per_drain(samples_per_window) + 7) / 8 * 8;
}

// Room for 64 frames a row, and so 128 for each sample that is expected.
constexpr std::uint32_t table_chunks_for(std::uint32_t rows) { return 8 * rows; }

constexpr std::uint32_t index_slots_for(std::uint32_t rows) { return std::bit_ceil(2 * rows); }

constexpr std::size_t sampler_bytes_per_cpu(std::uint32_t rows) {
  const std::size_t generation = sizeof(sampler_tally) + rows * sizeof(sample_row) +
                                 table_chunks_for(rows) * sizeof(stack_chunk);
  return 2 * generation + index_slots_for(rows) * sizeof(index_slot);
}

// The bytes of one CPU's two rings.
struct SideBandSizes {
  std::size_t processes;
  std::size_t code;
};

// An exec writes about 1 KiB, and a BPF load or unload 120 bytes, so the largest ring holds the
// exit of a process with 2,000 programs. With many CPUs the same activity spreads over more rings.
inline SideBandSizes side_band_sizes(unsigned cpus) {
  if (cpus <= 32) return {256U << 10U, 256U << 10U};
  if (cpus <= 128) return {128U << 10U, 128U << 10U};
  return {64U << 10U, std::max<std::size_t>(32U << 10U, ::getpagesize())};
}

}  // namespace kheat
