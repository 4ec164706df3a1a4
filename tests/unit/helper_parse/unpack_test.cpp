#include "daemon/helper/parse/elf/unpack.h"

#include <gtest/gtest.h>
#include <lzma.h>
#include <rapidcheck/gtest.h>
#include <zlib.h>
#include <zstd.h>

namespace kheat::user {
namespace {

std::string room_to_pack(const std::string& plain) { return std::string(plain.size() + 4096, 0); }

std::string as_xz(std::string plain) {
  std::string packed = room_to_pack(plain);
  std::size_t size = 0;
  EXPECT_EQ(lzma_easy_buffer_encode(
                0, LZMA_CHECK_CRC32, nullptr, reinterpret_cast<std::uint8_t*>(plain.data()),
                plain.size(), reinterpret_cast<std::uint8_t*>(packed.data()), &size, packed.size()),
            LZMA_OK);
  return packed.substr(0, size);
}

std::string as_zstd(std::string plain) {
  std::string packed = room_to_pack(plain);
  return packed.substr(0,
                       ZSTD_compress(packed.data(), packed.size(), plain.data(), plain.size(), 1));
}

std::string as_gzip(std::string plain) {
  std::string packed = room_to_pack(plain);
  z_stream stream{.next_in = reinterpret_cast<Bytef*>(plain.data()),
                  .avail_in = static_cast<uInt>(plain.size()),
                  .next_out = reinterpret_cast<Bytef*>(packed.data()),
                  .avail_out = static_cast<uInt>(packed.size())};
  deflateInit2(&stream, 1, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY);
  EXPECT_EQ(deflate(&stream, Z_FINISH), Z_STREAM_END);
  deflateEnd(&stream);
  return packed.substr(0, stream.total_out);
}

RC_GTEST_PROP(Unpack, GivesAllOfAStreamOrNothing, (const std::string& piece)) {
  // Up to several of the steps in which the output grows.
  std::string plain;
  for (int copies = *rc::gen::inRange(0, 10'000); copies > 0; --copies) plain += piece;
  const std::string packed = (*rc::gen::element(as_xz, as_zstd, as_gzip))(plain);
  RC_ASSERT(unpack(packed) == plain);
  RC_ASSERT(unpack(packed.substr(0, *rc::gen::inRange<std::size_t>(0, packed.size()))).empty());
}

}  // namespace
}  // namespace kheat::user
