#include <gtest/gtest.h>

#include <string>

#include "daemon/arch/arch.h"

namespace kheat::arch {
namespace {

TEST(Trampoline, EndsAtItsReturnAndNeverInANeighbour) {
  EXPECT_EQ(trampoline_length("\x55\x90\xc9\xc3\xcc\x55\xc9\xc3"), 4U);
  EXPECT_EQ(trampoline_length("\x55\xc9\x48\x83\xc4\x08\xe9...."), 11U);
  EXPECT_EQ(trampoline_length(std::string(64, '\xcc') + "\xc9\xc3"), std::nullopt);
}

}  // namespace
}  // namespace kheat::arch
