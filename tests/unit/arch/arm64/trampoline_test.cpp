#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "daemon/arch/arch.h"

namespace kheat::arch {
namespace {

constexpr std::uint32_t kPush = 0xa9bf7bfd;
constexpr std::uint32_t kPop = 0xa8c17bfd;
constexpr std::uint32_t kPopParent = 0xa8c127fd;
constexpr std::uint32_t kReturn = 0xd65f03c0;
constexpr std::uint32_t kReturnToX10 = 0xd65f0140;
constexpr std::uint32_t kBreak = 0xd4202000;

std::optional<std::uint32_t> length_of(const std::vector<std::uint32_t>& words) {
  return trampoline_length({reinterpret_cast<const char*>(words.data()), 4 * words.size()});
}

TEST(Trampoline, EndsAtItsReturnAndNeverInANeighbour) {
  EXPECT_EQ(length_of({kPush, kPop, kReturn, kPush, kPop, kReturn}), 12U);
  EXPECT_EQ(length_of({kBreak, kBreak, kPush, kPop, kReturn}), std::nullopt);
}

TEST(Trampoline, GoesOnPastTheReturnThatCallsTheTracedFunction) {
  EXPECT_EQ(length_of({kPush, kReturnToX10, kPop, kPopParent, kReturnToX10, kBreak}), 20U);
}

}  // namespace
}  // namespace kheat::arch
