#include "daemon/store/recording/writer.h"

#include <algorithm>
#include <utility>

#include "daemon/store/format/window_codec.h"
#include "daemon/store/recording/file_format.h"

namespace kheat {
namespace {

// Longer blocks repeat fewer names, and cost more when they are damaged.
constexpr std::size_t kWindowsPerRecordedBlock = 64;

std::size_t tier_with(const Resolution& resolution) {
  std::size_t tier = 0;
  while (tier + 1 < kTiers.size() && kTiers.at(tier).resolution.window < resolution.window) ++tier;
  return tier;
}

}  // namespace

RecordingWriter::RecordingWriter(const Inventory& inventory, FindBlob find_blob)
    : find_blob_(std::move(find_blob)), bytes_(recording_header()) {
  add(inventory);
}

void RecordingWriter::add(const WindowPtr& window, const Resolution& resolution) {
  const std::size_t tier = tier_with(resolution);
  if (tier != tier_) end_block();
  tier_ = tier;
  waiting_.add(*window);
  waiting_covered_ += window->covered;
  if (waiting_.windows() >= kWindowsPerRecordedBlock || waiting_.full()) end_block();
}

void RecordingWriter::add_whole(const Catalog& catalog, std::span<const Window> windows) {
  end_block();
  try {
    add_block(encode_windows(BlockKind::seconds, catalog, windows).block);
    for (const Window& window : windows) covered_ += window.covered;
  } catch (const BlockTooLarge&) {
    const auto shared = std::make_shared<const Catalog>(catalog);
    for (Window window : windows) {
      window.catalog = shared;
      add(std::make_shared<const Window>(std::move(window)), {});
      end_block();
    }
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
  if (waiting_.windows() == 0) return;
  // The finest tier's caps, since rolled-up windows are folded already.
  Tier tier = kTiers[0];
  tier.kind = kTiers.at(tier_).kind;
  const PackedBlock packed = waiting_.finish(tier, Summary::omit);
  const WallTime end = read_header(packed.data).span.to;
  covered_ += std::exchange(waiting_covered_, 0ns);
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
