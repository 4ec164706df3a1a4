#include "daemon/base/backoff.h"

#include <gmock/gmock.h>

#include <vector>

namespace kheat {
namespace {

constexpr Backoff::Pace kPace{.first = kSecond, .longest = kMinute, .factor = 4};
constexpr MonoTime kNow{kHour};

TEST(Backoff, PauseGrowsUpToTheLongest) {
  Backoff backoff;
  std::vector<Nanos> pauses;
  for (int failures = 0; failures < 5; ++failures) {
    backoff.fail(kNow, kPace);
    pauses.push_back(backoff.pause());
  }
  EXPECT_THAT(pauses, testing::ElementsAre(kSecond, 4 * kSecond, 16 * kSecond, kMinute, kMinute));
  EXPECT_FALSE(backoff.allows(kNow + kMinute - 1ns));
  EXPECT_TRUE(backoff.allows(kNow + kMinute));
}

TEST(Backoff, ALongerPauseThatIsAskedForHoldsOnce) {
  Backoff backoff;
  backoff.fail(kNow, kPace, kHour);
  EXPECT_EQ(backoff.until(), kNow + kHour);
  backoff.fail(kNow, kPace);
  EXPECT_EQ(backoff.until(), kNow + kMinute);
}

}  // namespace
}  // namespace kheat
