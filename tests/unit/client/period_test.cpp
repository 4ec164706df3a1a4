#include "client/tui/period.h"

#include <gtest/gtest.h>

#include "common/error.h"

namespace kheat {
namespace {

// A daemon with a week of history.
class GoingToATime : public testing::Test {
 protected:
  static constexpr WallTime kNow{1'800'000'000 * kSecond};

  GoingToATime() { period_.set_extent(kNow - 7 * kDay, kNow); }

  // How long ago the range starts, and how long it is.
  std::pair<Nanos, Nanos> shown() const {
    const v1::Range range = period_.range();
    const Nanos length(range.last_ns());
    return {kNow - wall_from_ns(range.until_unix_ns()) + length, length};
  }

  Period period_{{}, false};
};

TEST_F(GoingToATime, StartsTheRangeThereAndKeepsItsLength) {
  period_.go_to("5 min ago", kNow);
  EXPECT_EQ(shown(), std::pair(5 * kMinute, 10 * kSecond));
  period_.go_to("2h+30m", kNow);
  EXPECT_EQ(shown(), std::pair(2 * kHour, 30 * kMinute));
  period_.go_to("now", kNow);
  EXPECT_TRUE(period_.live());
}

TEST_F(GoingToATime, ThatIsRefusedMovesNothing) {
  period_.go_to("1h", kNow);
  for (const char* text : {"8d", "@1800000100", "1M", "later", "1m..2m"}) {
    EXPECT_THROW(period_.go_to(text, kNow), Error) << text;
    EXPECT_EQ(shown(), std::pair(kHour, 10 * kSecond)) << text;
  }
}

TEST_F(GoingToATime, InRolledUpHistoryWidensToTheWindowThatHoldsIt) {
  v1::Coverage empty;
  empty.add_dropped("thread");
  period_.go_to("2d100s", kNow);
  ASSERT_TRUE(period_.set_shown(empty));
  EXPECT_EQ(shown(), std::pair(2 * kDay + 2 * kMinute, kMinute));
  ASSERT_TRUE(period_.set_shown(empty));
  EXPECT_EQ(shown(), std::pair(2 * kDay + 10 * kMinute, 10 * kMinute));
  EXPECT_FALSE(period_.set_shown(empty));
}

TEST_F(GoingToATime, InAGapStaysThere) {
  period_.go_to("5m", kNow);
  EXPECT_FALSE(period_.set_shown({}));
}

}  // namespace
}  // namespace kheat
