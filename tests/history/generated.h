#pragma once

#include <functional>
#include <span>
#include <utility>

#include "daemon/store/format/window_codec.h"
#include "daemon/store/history/database.h"
#include "daemon/store/history/recent_windows.h"
#include "tests/unit/store/synthetic_host.h"

// Days of history in seconds: a few made-up minutes are packed, merged and rolled up by the store's
// code, and those blocks are then repeated under other times.
namespace kheat {

inline constexpr HostShape kBusyHost{
    .cpus = 64, .samples = 99, .programs = 30, .threads = 3000, .functions = 1500, .stacks = 5000};

// A minute of seconds, packed and merged as the store does it.
inline PackedBlock minute_of(const std::function<Window(WallTime)>& window_at, WallTime start) {
  std::vector<PackedBlockPtr> blocks;
  BlockPacker packer;
  for (WallTime at = start; at < start + kMinute; at += kSecond) {
    packer.add(window_at(at));
    if (std::cmp_less(packer.windows(), kBlockLength / kSecond)) continue;
    blocks.push_back(std::make_shared<PackedBlock>(packer.finish(kTiers[0], Summary::include)));
  }
  blocks = merge_blocks(blocks);
  if (blocks.size() != 1) throw Error("a minute does not fit into one block");
  return *blocks.front();
}

// Windows are stored relative to their block's start, so only its header has to change.
inline std::string moved_to(const std::string& block, WallTime start) {
  if (block.empty()) return block;
  BlockHeader header = read_header(block);
  header.span = {start, start + (header.span.to - header.span.from)};
  header.key = ns_of(start);
  return reseal_block(header, block);
}

// Of that many blocks, each a minute long, taken from these in turn.
inline PackedBlock rolled_up(const Tier& tier, std::span<const PackedBlock> minutes, int count) {
  Rollup rollup(tier);
  for (int i = 0; i < count; ++i) {
    rollup.add(decode_windows(
        open_block(moved_to(minutes[i % minutes.size()].data, WallTime(i * kMinute)))));
  }
  return rollup.finish();
}

// Writes a block of that length for each time in the range, or leaves a gap where there is none.
inline void fill(Database& database, TimeRange range, Nanos length,
                 const std::function<const PackedBlock*(WallTime)>& block_at) {
  std::vector<PackedBlockPtr> batch;
  for (WallTime start = range.from; start + length <= range.to; start += length) {
    const PackedBlock* block = block_at(start);
    if (block == nullptr) continue;
    batch.push_back(std::make_shared<PackedBlock>(
        PackedBlock{moved_to(block->data, start), moved_to(block->summary, start)}));
    if (batch.size() == 20) database.write(std::exchange(batch, {}), {}, range.to);
  }
  database.write(batch, {}, range.to);
}

}  // namespace kheat
