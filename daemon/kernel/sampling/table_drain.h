#pragma once

#include <cstdint>
#include <span>

#include "bpf/sampler/sampler.h"
#include "daemon/kernel/sampling/raw_samples.h"
#include "daemon/kernel/sampling/sampler_program.h"

namespace kheat {

// One CPU's part of one generation of the sampler's tables, in the kernel's layout.
struct CpuTables {
  sampler_tally* tally = nullptr;  // null for a CPU that has no tables
  std::span<const sample_row> rows;
  std::span<const std::uint64_t> frames;  // the chunks of the stacks
};

// Makes room in an empty window for the rows of one generation, from the tallies of both. Growing
// step by step would cost a large host more than the drain itself.
void reserve_rows(std::span<const sampler_tally> tallies, unsigned generation, RawWindow& window);

// Adds the rows and stacks to the window, and empties the tables. No sample may be under way in
// them.
DrainedCpu drain_tables(unsigned cpu, const CpuTables& tables, RawWindow& window);

}  // namespace kheat
