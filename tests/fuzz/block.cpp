// Feeds libFuzzer's inputs to the block decoders. An input is a whole block, or else a kind and a
// payload, since the fuzzer would never get past a checksum. What decodes must survive a roll-up.
#include <cstdint>
#include <cstdlib>

#include "daemon/store/format/limits.h"
#include "daemon/store/format/metadata_codec.h"
#include "daemon/store/format/window_codec.h"
#include "daemon/store/rollup/packing.h"
#include "tests/fuzz/entry.h"

namespace kheat {
namespace {

std::uint64_t samples_in(const std::vector<Window>& windows) {
  std::uint64_t samples = 0;
  for (const Window& window : windows) {
    for (const Row& row : window.rows) samples += row.weight.samples;
  }
  return samples;
}

void roll_up(const std::vector<Window>& windows) {
  if (windows.empty()) return;
  Tier tier = kTiers[1];
  tier.rows = tier.table_rows = 4;
  Rollup rollup(tier);
  rollup.add(windows);
  try {
    if (samples_in(decode_windows(open_block(rollup.finish().data))) != samples_in(windows)) {
      std::abort();
    }
  } catch (const DamagedBlock&) {
    std::abort();
  }
}

void decode_any(std::string_view input) {
  const OpenBlock block =
      input.starts_with(kBlockMagic)
          ? open_block(input)
          : OpenBlock{{.kind = static_cast<BlockKind>(input[0] & 7),
                       .span = {WallTime{}, limits::kLatestTime},
                       .version = (input[0] & 8) != 0 ? std::uint16_t{1} : kFormatVersion},
                      std::string(input.substr(1))};
  if (holds_windows(block.header.kind)) roll_up(decode_windows(block));
  if (block.header.kind == BlockKind::events) decode_events(block);
  if (block.header.kind == BlockKind::blob) decode_blob(block);
  if (block.header.kind == BlockKind::inventory) decode_inventory(block);
}

}  // namespace

std::map<std::string_view, fuzz::Entry> fuzz::entries() { return {{"block", decode_any}}; }

}  // namespace kheat
