#include <gtest/gtest.h>

#include "daemon/kernel/sampling/unwind_maps.h"

namespace kheat {
namespace {

TEST(UserMemory, IsNotReadOnKernelsThatCanDeadlock) {
  EXPECT_TRUE(
      may_deadlock_reading_user_memory("6.1.0-9-amd64", "#1 SMP Debian 6.1.27-1 (2023-05-08)"));
  EXPECT_TRUE(may_deadlock_reading_user_memory("6.2.0-26-generic", "#26~22.04.1-Ubuntu SMP"));
  EXPECT_FALSE(
      may_deadlock_reading_user_memory("6.1.0-40-amd64", "#1 SMP Debian 6.1.153-1 (2025-09-20)"));
  for (const char* release : {"5.19.0", "6.0.19", "6.1.35", "6.2.16", "6.3.9"}) {
    EXPECT_TRUE(may_deadlock_reading_user_memory(release, "#1 SMP")) << release;
  }
  for (const char* release : {"5.18.19", "6.1.36", "6.3.10", "6.4.0"}) {
    EXPECT_FALSE(may_deadlock_reading_user_memory(release, "#1 SMP")) << release;
  }
  EXPECT_FALSE(may_deadlock_reading_user_memory("5.15.0-100-generic", "#110-Ubuntu SMP"));
  EXPECT_FALSE(may_deadlock_reading_user_memory("6.12.48+deb13-amd64", "#1 SMP Debian 6.12.48-1"));
}

}  // namespace
}  // namespace kheat
