#include "daemon/store/recording/writer.h"

#include <algorithm>
#include <utility>

#include "daemon/store/recording/file_format.h"
#include "daemon/store/rollup/packing.h"

namespace kheat {
namespace {

// Larger blocks repeat fewer names; these bound what packing one holds in memory.
constexpr std::size_t kWindowsPerRecordedBlock = 64;
constexpr std::size_t kRowsPerRecordedBlock = 50'000;

std::size_t tier_with(const Resolution& resolution) {
  std::size_t tier = 0;
  while (tier + 1 < kTiers.size() && kTiers.at(tier).resolution.window < resolution.window) ++tier;
  return tier;
}

}  // namespace

RecordingWriter::RecordingWriter(const Inventory& inventory, FindBlob find_blob)
    : find_blob_(std::move(find_blob)), bytes_(kRecordingMagic) {
  for (unsigned shift = 0; shift < 32; shift += 8) {
    bytes_.push_back(static_cast<char>(kRecordingVersion >> shift));
  }
  add(inventory);
}

void RecordingWriter::add(WindowPtr window, const Resolution& resolution) {
  const std::size_t tier = tier_with(resolution);
  if (tier != tier_) end_block();
  tier_ = tier;
  waiting_rows_ += window->rows.size() + window->cpus.size();
  for (const TimedTable& table : window->traces) waiting_rows_ += table.rows.size();
  waiting_.push_back(std::move(window));
  if (waiting_.size() >= kWindowsPerRecordedBlock || waiting_rows_ >= kRowsPerRecordedBlock) {
    end_block();
  }
}

void RecordingWriter::add(std::span<const Event> events) {
  while (!events.empty()) {
    const auto some = events.first(std::min(events.size(), kEventsPerBlock));
    add_block(encode_events(blocks_, some));
    events = events.subspan(some.size());
  }
}

void RecordingWriter::add(const Inventory& inventory) { add_block(encode_inventory(inventory)); }

void RecordingWriter::end_block() {
  if (waiting_.empty()) return;
  // The finest tier's caps, since rolled-up windows are folded already.
  Tier tier = kTiers[0];
  tier.kind = kTiers.at(tier_).kind;
  const PackedBlock packed = pack_windows(tier, waiting_, Summary::omit);
  const WallTime end = waiting_.back()->end;
  for (const WindowPtr& window : waiting_) covered_ += window->covered;
  waiting_.clear();
  waiting_rows_ = 0;
  add_block(packed.data);
  for (const BlobId id : packed.blobs) {
    if (included_.contains(id)) continue;
    if (std::optional<std::string> content = find_blob_(id)) {
      add_block(encode_blob({id, std::move(*content)}, end));
      included_.insert(id);
    }
  }
}

void RecordingWriter::add_block(const std::string& block) {
  if (blocks_ + 1 >= kMostRecordingBlocks) {
    throw Error("the recording has to end here", "it has as many blocks as a file can hold",
                "record in several files");
  }
  ++blocks_;
  bytes_ += block;
}

std::string RecordingWriter::take() { return std::exchange(bytes_, {}); }

std::string RecordingWriter::ending() const {
  return seal_block({.kind = BlockKind::end, .entries = blocks_}, {});
}

}  // namespace kheat
