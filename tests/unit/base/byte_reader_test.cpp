#include "daemon/base/byte_reader.h"

#include <gtest/gtest.h>

namespace kheat {
namespace {

TEST(ByteReader, GivesZerosPastTheEndAndSaysSo) {
  ByteReader in("\7abc");
  EXPECT_EQ(in.read<std::uint8_t>(), 7);
  EXPECT_TRUE(in.sound());
  EXPECT_EQ(in.read<std::uint32_t>(), 0U);
  EXPECT_EQ(in.read<std::uint8_t>(), 0);
  EXPECT_FALSE(in.sound());
  EXPECT_FALSE(ByteReader("abc", ~std::uint64_t{0}).sound());
}

}  // namespace
}  // namespace kheat
