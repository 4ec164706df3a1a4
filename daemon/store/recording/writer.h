#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <unordered_set>

#include "daemon/model/archive.h"
#include "daemon/model/window.h"
#include "daemon/store/format/metadata_codec.h"
#include "daemon/store/rollup/packing.h"

namespace kheat {

// Turns windows and events into the bytes of a recording, piece by piece. It does no I/O: the
// client writes the file. One thread at a time.
class RecordingWriter {
 public:
  using FindBlob = std::function<std::optional<std::string>(BlobId)>;

  // Each blob that the windows mention is looked up with `find_blob`, and included once.
  RecordingWriter(const Inventory& inventory, FindBlob find_blob);

  // In order. Windows wait until there are enough for a good block, or until end_block().
  // Throws Error once the file has as many blocks as the format allows.
  void add(const WindowPtr& window, const Resolution& resolution);
  // Windows of seconds as a block of their own, without the cost of copying them. Their ids refer
  // to `catalog`, they mention no blob, and each is within the tier's caps.
  void add_whole(const Catalog& catalog, std::span<const Window> windows);
  void add(std::span<const Event> events);
  // Readers use the last inventory in a file.
  void add(const Inventory& inventory);
  void end_block();

  // The bytes that are ready, each handed out once.
  std::size_t ready() const { return bytes_.size(); }
  std::string take();
  // The time that their windows cover.
  Nanos covered() const { return covered_; }

  // The block that ends the file. Written after all the bytes that are ready or taken, it makes
  // them a valid recording.
  std::string ending() const;

 private:
  void add_block(const std::string& block);

  FindBlob find_blob_;
  std::string bytes_;
  std::uint32_t blocks_ = 0;
  Nanos covered_{};
  BlockPacker waiting_;
  Nanos waiting_covered_{};
  std::size_t tier_ = 0;
  std::unordered_set<BlobId> included_;
};

}  // namespace kheat
