#include "daemon/helper/parse/elf/unpack.h"

#include <lzma.h>
#include <zlib.h>
#include <zstd.h>

#include <memory>

namespace kheat::user {
namespace {

constexpr std::size_t kLargestUnpacked = 256U << 20U;
constexpr std::size_t kUnpackingStep = 256U << 10U;

std::string unpack_xz(std::string_view packed) {
  lzma_stream stream{};
  if (lzma_stream_decoder(&stream, kLargestUnpacked, 0) != LZMA_OK) return {};
  stream.next_in = reinterpret_cast<const std::uint8_t*>(packed.data());
  stream.avail_in = packed.size();
  std::string plain;
  lzma_ret result = LZMA_OK;
  while (result == LZMA_OK && plain.size() < kLargestUnpacked) {
    plain.resize(plain.size() + kUnpackingStep);
    stream.next_out = reinterpret_cast<std::uint8_t*>(plain.data()) + stream.total_out;
    stream.avail_out = plain.size() - stream.total_out;
    result = lzma_code(&stream, LZMA_FINISH);
  }
  plain.resize(result == LZMA_STREAM_END ? stream.total_out : 0);
  lzma_end(&stream);
  return plain;
}

std::string unpack_zstd(std::string_view packed) {
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> stream(ZSTD_createDCtx(),
                                                                    ZSTD_freeDCtx);
  ZSTD_inBuffer in{packed.data(), packed.size(), 0};
  std::string plain;
  while (stream && plain.size() < kLargestUnpacked) {
    const std::size_t filled = plain.size();
    plain.resize(filled + kUnpackingStep);
    ZSTD_outBuffer out{plain.data(), plain.size(), filled};
    const std::size_t left = ZSTD_decompressStream(stream.get(), &out, &in);
    plain.resize(out.pos);
    if (left == 0) return plain;
    if (ZSTD_isError(left) != 0 || out.pos == filled) break;
  }
  return {};
}

std::string unpack_deflate(std::string_view packed) {
  constexpr int kEitherHeader = 32;
  z_stream stream{};
  if (packed.size() > kLargestUnpacked ||
      inflateInit2(&stream, MAX_WBITS + kEitherHeader) != Z_OK) {
    return {};
  }
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(packed.data()));
  stream.avail_in = static_cast<uInt>(packed.size());
  std::string plain;
  int result = Z_OK;
  while (result == Z_OK && plain.size() < kLargestUnpacked) {
    plain.resize(plain.size() + kUnpackingStep);
    stream.next_out = reinterpret_cast<Bytef*>(plain.data()) + stream.total_out;
    stream.avail_out = static_cast<uInt>(plain.size() - stream.total_out);
    result = inflate(&stream, Z_NO_FLUSH);
  }
  plain.resize(result == Z_STREAM_END ? stream.total_out : 0);
  inflateEnd(&stream);
  return plain;
}

}  // namespace

std::string unpack(std::string_view packed) {
  if (packed.starts_with("\3757zXZ")) return unpack_xz(packed);
  if (packed.starts_with("\x1f\x8b") || packed.starts_with('\x78')) return unpack_deflate(packed);
  return packed.starts_with("\x28\xb5\x2f\xfd") ? unpack_zstd(packed) : std::string();
}

}  // namespace kheat::user
