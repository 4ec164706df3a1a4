#include "daemon/kernel/sampling/table_drain.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace kheat {
namespace {

static_assert(SAMPLE_USER == static_cast<int>(Context::user));
static_assert(SAMPLE_SYSCALL == static_cast<int>(Context::syscall));
static_assert(SAMPLE_KTHREAD == static_cast<int>(Context::kthread));
static_assert(SAMPLE_SOFTIRQ == static_cast<int>(Context::softirq));
static_assert(SAMPLE_HARDIRQ == static_cast<int>(Context::hardirq));
static_assert(SAMPLE_GUEST == static_cast<int>(Context::guest));
static_assert(LOST_ROWS_FULL == static_cast<int>(Loss::row_table_full));
static_assert(LOST_CHUNKS_FULL == static_cast<int>(Loss::stack_table_full));

RawRow to_raw_row(const sample_row& row, unsigned cpu, std::span<const std::uint64_t> frames) {
  const RawThread thread = to_raw_thread(row.thread);
  const bool idle = row.context == SAMPLE_IDLE;
  return {.thread = thread,
          .stack = {thread.process,
                    {mono_from_ns(row.first), mono_from_ns(row.last)},
                    frames.subspan(std::size_t{row.kernel_chunk} * CHUNK_FRAMES, row.kernel_depth),
                    frames.subspan(std::size_t{row.user_chunk} * CHUNK_FRAMES, row.user_depth),
                    row.user_end,
                    row.inode_checksum,
                    row.mapping_checksum,
                    std::bit_cast<decltype(RawStack::leaf_words)>(row.leaf_words),
                    row.leaf_flags},
          .cpu = static_cast<std::uint16_t>(cpu),
          .context = idle ? Context::kthread : static_cast<Context>(row.context),
          .idle_task = idle,
          .system_call = static_cast<std::uint16_t>(row.system_call),
          .client = row.client,
          .samples = row.samples,
          .period = row.period};
}

}  // namespace

void reserve_rows(std::span<const sampler_tally> tallies, unsigned generation, RawWindow& window) {
  // A sample that is still under way on a CPU may add one.
  std::size_t rows = tallies.size() / 2;
  for (std::size_t part = generation; part < tallies.size(); part += 2) {
    rows += tallies[part].rows_used;
  }
  window.rows.reserve(rows);
}

DrainedCpu drain_tables(unsigned cpu, const CpuTables& tables, RawWindow& window) {
  const sampler_tally tally =
      tables.tally != nullptr ? std::exchange(*tables.tally, {}) : sampler_tally{};
  DrainedCpu drained{.all_samples = tally.all_samples,
                     .all_period = tally.all_period,
                     .maskable = tally.maskable != 0};
  drained.raw.busy_period = tally.busy_period;
  drained.raw.tally = {
      .cpu = static_cast<std::uint16_t>(cpu), .received = tally.received, .idle = tally.idle};
  std::copy(std::begin(tally.lost), std::end(tally.lost), drained.raw.tally.lost.begin());
  if (tally.rows_used == 0) return drained;

  const auto frames = tables.frames.first(std::size_t{tally.chunks_used} * CHUNK_FRAMES);
  drained.stacks_filled =
      static_cast<double>(frames.size()) / static_cast<double>(tables.frames.size());
  const auto& copy = window.addresses.emplace_back(frames.begin(), frames.end());
  for (const sample_row& row : tables.rows.first(tally.rows_used)) {
    window.rows.push_back(to_raw_row(row, cpu, copy));
  }
  return drained;
}

}  // namespace kheat
