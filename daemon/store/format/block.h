#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "daemon/model/window.h"
#include "daemon/store/format/columns.h"

// The unit of history and of recordings: a header, a checksum and one zstd frame. A block refers
// to no other, so damage to one costs only that one. docs/formats.md gives the layout.
namespace kheat {

// Of blocks, recordings and history alike. The header of a block is the same in every version.
inline constexpr std::uint16_t kFormatVersion = 2;
inline constexpr std::string_view kBlockMagic = "\xb1KHB";
inline constexpr std::size_t kBlockHeaderSize = 48;

// The numbers are stored. The first three hold windows, and are the tiers of history.
enum class BlockKind : std::uint16_t {
  seconds,
  minutes,
  ten_minutes,
  events,
  blob,
  inventory,
  end
};

struct BlockHeader {
  BlockKind kind = BlockKind::seconds;
  // Tells blocks of one kind apart: the start of the windows, a serial number, or a BlobId.
  std::uint64_t key = 0;
  TimeRange span;
  std::uint32_t entries = 0;  // rows or events; for `end`, the blocks before it
  std::uint32_t packed_size = 0;
  std::uint32_t payload_size = 0;
  std::uint16_t version = kFormatVersion;

  std::size_t block_size() const { return kBlockHeaderSize + packed_size; }
};

// What was to be written exceeds one of the format's limits.
class BlockTooLarge : public Error {
 public:
  BlockTooLarge() : Error("cannot store a block", "it exceeds the limits of the format") {}
};

// An intact block in a version that this release cannot read. It is not damage, so it is not
// deleted as damaged blocks are.
class NewerBlock : public Error {
 public:
  explicit NewerBlock(unsigned version);
};

// "in version 3 of the format; this one reads up to version 2".
std::string in_newer_version(std::uint64_t version);

// Fills in the header's sizes. Throws BlockTooLarge.
std::string seal_block(BlockHeader header, std::span<const ColumnWriter> columns);

// The same payload under another header, whose sizes must be the same.
std::string reseal_block(const BlockHeader& header, std::string_view block);

// These throw DamagedBlock. read_header needs only the first kBlockHeaderSize bytes, and cannot
// check the sum; verify_block does.
BlockHeader read_header(std::string_view block);
BlockHeader verify_block(std::string_view block);

struct OpenBlock {
  BlockHeader header;
  std::string payload;
};
// Throws DamagedBlock or NewerBlock.
OpenBlock open_block(std::string_view block);

}  // namespace kheat
