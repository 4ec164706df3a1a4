#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "daemon/model/window.h"
#include "daemon/store/format/block.h"

// The blocks that go beside windows. Encoders throw BlockTooLarge, decoders DamagedBlock.
namespace kheat {

// Where and how a recording was made.
struct Inventory {
  Nanos window = kSecond;  // the usual length of its finest windows
  std::map<std::string, std::string> origin;
  std::vector<LoadedImage> loaded;

  bool operator==(const Inventory&) const = default;
};

// The most events that always fit into one block.
inline constexpr std::size_t kEventsPerBlock = 4096;

// The time that an event is about: a moment, or all of a gap.
TimeRange span_of(const Event& event);

// `events` must not be empty.
std::string encode_events(std::uint64_t serial, std::span<const Event> events);
// The result includes events of kinds that only a later release knows. Callers must not show those.
std::vector<Event> decode_events(const OpenBlock& block);

// `mentioned` is the end of the last window known to refer to it.
std::string encode_blob(const Blob& blob, WallTime mentioned);
std::string decode_blob(const OpenBlock& block);

std::string encode_inventory(const Inventory& inventory);
Inventory decode_inventory(const OpenBlock& block);

}  // namespace kheat
