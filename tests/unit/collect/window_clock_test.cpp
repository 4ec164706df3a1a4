#include "daemon/collect/window_clock.h"

#include <gtest/gtest.h>

#include "daemon/collect/side_band_pace.h"

namespace kheat {
namespace {

constexpr WallTime kNoon{20'000 * kDay + 12 * kHour};
constexpr MonoTime kMonoNoon{kHour};

// Started at 12:00:00.3.
class WindowClockTest : public testing::Test {
 protected:
  Window close_at(Nanos since_noon, Nanos wall_shift = {}, Nanos suspended = {}) {
    Window window;
    clock.close({kMonoNoon + since_noon, kNoon + since_noon + wall_shift, suspended}, window);
    return window;
  }

  WindowClock clock{kSecond, {kMonoNoon + 300 * kMillisecond, kNoon + 300 * kMillisecond, 0ns}};
};

TEST_F(WindowClockTest, WindowsEndOnWholeSecondsAndLeaveNoHole) {
  EXPECT_EQ(clock.due(), kMonoNoon + kSecond);
  const Window first = close_at(1002 * kMillisecond);
  const Window cut = close_at(1400 * kMillisecond);
  EXPECT_EQ(clock.due(), kMonoNoon + 2 * kSecond);
  const Window rest = close_at(2001 * kMillisecond);
  EXPECT_EQ(first.end, kNoon + kSecond);
  EXPECT_EQ(first.covered, 702 * kMillisecond);
  EXPECT_EQ(cut.start, first.end);
  EXPECT_EQ(rest.start, kNoon + 1400 * kMillisecond);
  EXPECT_EQ(rest.end, kNoon + 2 * kSecond);
}

TEST_F(WindowClockTest, AClockStepIsAnnouncedAndStretchesNoWindow) {
  const Window window = close_at(kSecond, -kHour);
  EXPECT_EQ(window.end - window.start, 700 * kMillisecond);
  EXPECT_EQ(window.events.at(0).name, "clock set back by 1 h");
  EXPECT_EQ(clock.due(), kMonoNoon + 2 * kSecond);
}

TEST_F(WindowClockTest, SuspendIsAGap) {
  const Window window = close_at(kSecond, 8 * kHour, 8 * kHour);
  EXPECT_EQ(window.end, kNoon + kSecond);
  EXPECT_EQ(window.events.at(0).kind, EventKind::gap);
  EXPECT_EQ(window.events.at(0).duration, 8 * kHour);
  EXPECT_EQ(close_at(2 * kSecond, 8 * kHour, 8 * kHour).start, kNoon + 8 * kHour + kSecond);
}

TEST(SideBandPace, SlowsUnderChurnUnlessTheRingsFill) {
  SideBandPace pace;
  pace.drained(kMonoNoon, false);
  EXPECT_EQ(pace.quiet_until(), kMonoNoon + 10 * kMillisecond);
  for (int i = 0; i < 100; ++i) pace.drained(pace.quiet_until(), false);
  const MonoTime now = pace.quiet_until();
  pace.drained(now, false);
  EXPECT_EQ(pace.quiet_until(), now + 100 * kMillisecond);
  pace.drained(now, true);
  EXPECT_EQ(pace.quiet_until(), now + 10 * kMillisecond);
}

}  // namespace
}  // namespace kheat
