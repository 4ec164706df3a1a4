#include "daemon/store/format/block.h"

#include <fmt/format.h>
#include <zlib.h>
#include <zstd.h>
#include <boost/endian/conversion.hpp>

#include <memory>
#include <new>

#include "daemon/base/byte_reader.h"
#include "daemon/store/format/limits.h"

namespace kheat {
namespace {

constexpr int kCompressionLevel = 3;
constexpr std::size_t kChecksumAt = kBlockHeaderSize - sizeof(std::uint32_t);
// A column this long pays for entropy tables of its own, which zstd starts at each flush.
constexpr std::size_t kColumnWorthFlushing = 512;

template <typename Integer>
void put_little_endian(std::string& bytes, Integer value) {
  boost::endian::native_to_little_inplace(value);
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

template <typename Integer>
Integer take_little_endian(ByteReader& in) {
  return boost::endian::little_to_native(in.read<Integer>());
}

std::uint32_t block_checksum(std::string_view header, std::string_view packed) {
  const uLong sum = crc32_z(0, reinterpret_cast<const Bytef*>(header.data()), kChecksumAt);
  return crc32_z(sum, reinterpret_cast<const Bytef*>(packed.data()), packed.size());
}

std::string assemble_block(const BlockHeader& header, std::string_view packed) {
  std::string block(kBlockMagic);
  block.reserve(kBlockHeaderSize + packed.size());
  put_little_endian(block, header.version);
  put_little_endian(block, static_cast<std::uint16_t>(header.kind));
  put_little_endian(block, header.key);
  put_little_endian(block, ns_of(header.span.from));
  put_little_endian(block, ns_of(header.span.to));
  put_little_endian(block, header.entries);
  put_little_endian(block, header.packed_size);
  put_little_endian(block, header.payload_size);
  put_little_endian(block, block_checksum(block, packed));
  return block.append(packed);
}

std::string compress_columns(const ColumnWriter& directory, std::span<const ColumnWriter> columns,
                             std::size_t size) {
  const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                     ZSTD_freeCCtx);
  if (!context) throw std::bad_alloc();
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, kCompressionLevel);
  // Matches are near, so a small window loses nothing and saves megabytes.
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_windowLog, 17);
  ZSTD_CCtx_setPledgedSrcSize(context.get(), size);

  std::string packed(ZSTD_compressBound(size) + 8 * columns.size(), '\0');
  ZSTD_outBuffer out{packed.data(), packed.size(), 0};
  const auto feed = [&](std::string_view bytes, ZSTD_EndDirective directive) {
    ZSTD_inBuffer in{bytes.data(), bytes.size(), 0};
    for (bool more = true; more;) {
      const std::size_t left = ZSTD_compressStream2(context.get(), &out, &in, directive);
      if (ZSTD_isError(left) != 0) throw Error("cannot compress a block", ZSTD_getErrorName(left));
      more = in.pos < in.size || (directive != ZSTD_e_continue && left > 0);
      if (more && out.pos == out.size) throw BlockTooLarge();
    }
  };
  feed(directory.content(), ZSTD_e_continue);
  for (const ColumnWriter& column : columns) {
    const bool flush = column.content().size() >= kColumnWorthFlushing;
    feed(column.content(), flush ? ZSTD_e_flush : ZSTD_e_continue);
  }
  feed({}, ZSTD_e_end);
  packed.resize(out.pos);
  return packed;
}

}  // namespace

std::string in_newer_version(std::uint64_t version) {
  return fmt::format("in version {} of the format; this one reads up to version {}", version,
                     kFormatVersion);
}

NewerBlock::NewerBlock(unsigned version)
    : Error("cannot read a block", "a newer kheat wrote it, " + in_newer_version(version),
            "upgrade kheat") {}

std::string seal_block(BlockHeader header, std::span<const ColumnWriter> columns) {
  ColumnWriter directory;
  directory.number(columns.size());
  std::size_t size = 0;
  for (const ColumnWriter& column : columns) {
    directory.number(column.content().size());
    size += column.content().size();
  }
  size += directory.content().size();
  if (size > limits::kPayloadBytes) throw BlockTooLarge();

  const std::string packed = compress_columns(directory, columns, size);
  if (packed.size() > limits::kPayloadBytes) throw BlockTooLarge();
  header.packed_size = static_cast<std::uint32_t>(packed.size());
  header.payload_size = static_cast<std::uint32_t>(size);
  return assemble_block(header, packed);
}

std::string reseal_block(const BlockHeader& header, std::string_view block) {
  return assemble_block(header, block.substr(kBlockHeaderSize));
}

BlockHeader read_header(std::string_view block) {
  if (block.size() < kBlockHeaderSize || !block.starts_with(kBlockMagic)) {
    throw DamagedBlock("it does not start like a block");
  }
  ByteReader in(block.substr(kBlockMagic.size()));
  BlockHeader header{.version = take_little_endian<std::uint16_t>(in)};
  if (header.version == 0) throw DamagedBlock("it claims version 0 of the format");
  header.kind = static_cast<BlockKind>(take_little_endian<std::uint16_t>(in));
  header.key = take_little_endian<std::uint64_t>(in);
  header.span.from = wall_from_ns(take_little_endian<std::int64_t>(in));
  header.span.to = wall_from_ns(take_little_endian<std::int64_t>(in));
  header.entries = take_little_endian<std::uint32_t>(in);
  header.packed_size = take_little_endian<std::uint32_t>(in);
  header.payload_size = take_little_endian<std::uint32_t>(in);
  if (header.packed_size > limits::kPayloadBytes || header.payload_size > limits::kPayloadBytes) {
    throw DamagedBlock(
        fmt::format("it claims more than the limit of {} MiB", limits::kPayloadBytes >> 20U));
  }
  if (header.span.from < WallTime{} || header.span.from > header.span.to ||
      header.span.to > limits::kLatestTime) {
    throw DamagedBlock("its times are impossible");
  }
  return header;
}

BlockHeader verify_block(std::string_view block) {
  const BlockHeader header = read_header(block);
  if (block.size() != header.block_size()) throw DamagedBlock("its length is wrong");
  ByteReader in(block.substr(kChecksumAt));
  if (take_little_endian<std::uint32_t>(in) !=
      block_checksum(block, block.substr(kBlockHeaderSize))) {
    throw DamagedBlock("its checksum is wrong");
  }
  return header;
}

OpenBlock open_block(std::string_view block) {
  OpenBlock opened{.header = verify_block(block)};
  if (opened.header.version > kFormatVersion) throw NewerBlock(opened.header.version);
  const std::string_view packed = block.substr(kBlockHeaderSize);
  if (ZSTD_getFrameContentSize(packed.data(), packed.size()) != opened.header.payload_size) {
    throw DamagedBlock("its sizes disagree");
  }
  std::string& payload = opened.payload;
  payload.resize(opened.header.payload_size);
  if (ZSTD_decompress(payload.data(), payload.size(), packed.data(), packed.size()) !=
      payload.size()) {
    throw DamagedBlock("it does not decompress");
  }
  return opened;
}

}  // namespace kheat
