#include "common/time.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "common/error.h"
#include "common/units.h"

namespace kheat {
namespace {

TEST(Duration, EveryUsualSpellingIsRead) {
  EXPECT_EQ(parse_duration("90s"), 90 * kSecond);
  EXPECT_EQ(parse_duration("1h30m"), 90 * kMinute);
  EXPECT_EQ(parse_duration(" 1 Hour 30 min "), 90 * kMinute);
  EXPECT_EQ(parse_duration("1.5h"), 90 * kMinute);
  EXPECT_EQ(parse_duration("250ms"), 250 * kMillisecond);
  EXPECT_EQ(parse_duration("2"), 2 * kSecond);
}

TEST(Duration, MonthsAndYearsAreRead) {
  for (const char* text : {"1 month", "1mo", "1 MO", "30d"}) {
    EXPECT_EQ(parse_duration(text), 30 * kDay) << text;
  }
  EXPECT_EQ(parse_duration("1y"), 365 * kDay);
  EXPECT_EQ(parse_duration("2 years 6 months"), 910 * kDay);
}

TEST(Duration, ACapitalMIsMinutesOnlyWhereItCannotBeMonths) {
  for (const char* text : {"1M", "6 M", "1Y6M", "1M15d"}) {
    EXPECT_THROW(parse_duration(text), AmbiguousInput) << text;
  }
  for (const char* text : {"90m", "90 MIN", "1H30M", "89M60S"}) {
    EXPECT_EQ(parse_duration(text), 90 * kMinute) << text;
  }
  EXPECT_EQ(parse_duration("600M"), 10 * kHour);
  EXPECT_EQ(parse_duration_up_to("5M", kHour), 5 * kMinute);
}

TEST(Duration, WhatIsUnclearIsRefused) {
  for (const char* text : {"", "-5s", "1h30", "5 parsecs", "1,5s", "s", "1..2s", "99999999d"}) {
    EXPECT_THROW(parse_duration(text), UsageError) << text;
  }
}

RC_GTEST_PROP(Duration, WhatIsPrintedReadsBackWithinItsRounding, ()) {
  const Nanos time =
      *rc::gen::inRange<std::int64_t>(1, 1000) * *rc::gen::element(kMillisecond, kSecond, kHour);
  RC_ASSERT(std::chrono::abs(parse_duration(format_duration(time)) - time) <= time / 20);
}

RC_GTEST_PROP(Duration, AnyTextIsReadOrRefused, (const std::string& text)) {
  try {
    RC_ASSERT(parse_duration(text) >= 0ns);
  } catch (const UsageError& error) {
    RC_ASSERT(!error.fix().empty());
  }
}

TEST(Rfc3339, IsUtcWithMilliseconds) {
  EXPECT_EQ(format_rfc3339(WallTime(1'798'167'600s) + 25 * kMillisecond),
            "2026-12-25T03:00:00.025Z");
}

}  // namespace
}  // namespace kheat
