#include "client/time_spec.h"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <cstdlib>
#include <ctime>

#include "common/error.h"

namespace kheat {
namespace {

// Friday 2026-12-25T09:00:00Z, which is 10:00 in the zone below.
constexpr WallTime kChristmasMorning{1'798'189'200 * kSecond};

// Central Europe, spelt out so that no zone file is needed.
class Moments : public testing::Test {
 protected:
  void SetUp() override {
    if (const char* zone = std::getenv("TZ")) zone_ = zone;
    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
  }
  void TearDown() override {
    zone_ ? setenv("TZ", zone_->c_str(), 1) : unsetenv("TZ");
    tzset();
  }

  static std::string utc(std::string_view text, WallTime now = kChristmasMorning) {
    try {
      return format_rfc3339(parse_moment(text, now));
    } catch (const UsageError& error) {
      return error.describe();
    }
  }

  std::optional<std::string> zone_;
};

TEST_F(Moments, AreReadAsPeopleTypeThem) {
  const std::vector<std::pair<std::string, std::vector<std::string>>> spellings{
      {"2026-12-25T09:00:00.000Z", {"now", " NOW "}},
      {"2026-12-25T08:58:30.000Z", {"90s", "90", "-90s", "1m30s ago", "now-90s", "1.5 minutes"}},
      {"2026-12-25T08:50:00.000Z", {"10m", "10 min ago", "10 Minutes Ago"}},
      {"2026-12-25T08:00:00.000Z", {"1h", "an hour ago", "last hour"}},
      {"2026-12-25T07:30:00.000Z", {"1h30m", "1 h 30 min ago"}},
      {"2026-12-25T02:00:00.000Z",
       {"03:00",
        "3:00:00",
        "3am",
        "3 a.m.",
        "today at 3 AM",
        "2026-12-25 03:00",
        "2026/12/25 3:00",
        "2026-12-25T03:00",
        "2026-12-25T02:00:00Z",
        "2026-12-25t03:00:00+01:00",
        "02:00 UTC",
        "2026-12-24 21:00 -0500",
        "25 Dec 03:00",
        "December 25th, 2026 3am",
        "25/12/2026 03:00",
        "12/25/2026 03:00",
        "25.12.2026 03:00",
        "Fri Dec 25 02:00:00 UTC 2026",
        "friday 03:00",
        "@1798164000"}},
      {"2026-12-25T02:00:00.250Z", {"2026-12-25T02:00:00.25Z", "@1798164000.25"}},
      {"2026-12-24T23:00:00.000Z", {"today", "midnight", "2026-12-25", "12am"}},
      {"2026-12-23T23:00:00.000Z", {"yesterday", "thursday"}},
      {"2026-12-24T11:00:00.000Z", {"noon", "12:00", "12pm", "yesterday 12:00"}},
      {"2026-12-17T23:00:00.000Z", {"last friday"}},
      {"2025-12-30T23:00:00.000Z", {"31 dec"}},
      {"2026-07-01T01:00:00.000Z", {"2026-07-01 03:00"}},
  };
  for (const auto& [moment, texts] : spellings) {
    for (const std::string& text : texts) EXPECT_EQ(utc(text), moment) << text;
  }
}

TEST_F(Moments, ThatCouldBeTwoOrNoneAreRefusedWithTheReason) {
  using testing::HasSubstr;
  EXPECT_THAT(utc("03/04/2026"),
              AllOf(HasSubstr("ambiguous"), HasSubstr("2026-03-04 or 2026-04-03")));
  EXPECT_THAT(utc("2026-10-25 02:30"), AllOf(HasSubstr("came twice"), HasSubstr("02:30:00+02:00"),
                                             HasSubstr("02:30:00+01:00")));
  EXPECT_THAT(utc("2026-03-29 02:30"), HasSubstr("never came"));
  EXPECT_THAT(utc("20261225"), HasSubstr("could be a date"));
  EXPECT_THAT(utc("@1798164000000"), HasSubstr("not milliseconds"));
  for (const char* text : {"", "ago", "soon", "25:00", "03:61", "2026-02-30", "12/25/26", "13pm",
                           "5 parsecs ago", "03:00 04:00", "@", "@-1", "dec", "9999-01-01"}) {
    EXPECT_THAT(utc(text), HasSubstr("cannot read")) << text;
  }
}

TEST_F(Moments, ThatAreSecondsToSomeAndAClockOrADateToOthersAreRefused) {
  using testing::HasSubstr;
  for (const auto& [text, fix] :
       std::vector<std::pair<std::string, std::string>>{{"10.36", "10:36 or 10.36s"},
                                                        {"10,36", "10:36 or 10.36s"},
                                                        {"9.05", "9:05 or 9.05s"},
                                                        {"0930", "09:30 or 0930s"},
                                                        {"10.36.05", "10:36:05"},
                                                        {"25.12", "2026-12-25"},
                                                        {"03/04", "2026-12-25"},
                                                        {"1M", "1min or 1mo"},
                                                        {"3M ago", "3min or 3mo"}}) {
    EXPECT_THAT(utc(text), AllOf(HasSubstr("ambiguous"), HasSubstr(fix))) << text;
  }
  for (const auto& [text, ago] :
       std::vector<std::pair<std::string, Nanos>>{{"10.36s", 10'360 * kMillisecond},
                                                  {"10.36 ago", 10'360 * kMillisecond},
                                                  {"-1036", 1036 * kSecond},
                                                  {"1.5", 1500 * kMillisecond},
                                                  {"600", 10 * kMinute},
                                                  {"1800", 30 * kMinute},
                                                  {"3600", kHour},
                                                  {"86400", kDay},
                                                  {"172800", 2 * kDay},
                                                  {"1H30M AGO", 90 * kMinute},
                                                  {"a month ago", 30 * kDay}}) {
    EXPECT_EQ(utc(text), format_rfc3339(kChristmasMorning - ago)) << text;
  }
}

TEST_F(Moments, ThatAreWholeSecondsButLookLikeAClockHaveTheirReadingShown) {
  EXPECT_THAT(doubt_about_moment("1036"), testing::Optional(testing::HasSubstr("write 10:36")));
  for (const char* plain : {"", "600", "3600", "172800", "1036s", "10:36"}) {
    EXPECT_EQ(doubt_about_moment(plain), std::nullopt) << plain;
  }
}

TEST_F(Moments, CountElapsedTimeButNameCalendarDaysAcrossDaylightSaving) {
  const WallTime noon_after_change = parse_moment("2026-10-25 12:00", WallTime{});
  EXPECT_EQ(utc("24h", noon_after_change), "2026-10-24T11:00:00.000Z");
  EXPECT_EQ(utc("yesterday 12:00", noon_after_change), "2026-10-24T10:00:00.000Z");
  EXPECT_EQ(utc("01:59", noon_after_change), "2026-10-24T23:59:00.000Z");
  EXPECT_EQ(utc("03:00", noon_after_change), "2026-10-25T02:00:00.000Z");
}

TEST_F(Moments, MakeStretches) {
  const auto stretch = [](std::string_view text) {
    const Stretch read = parse_stretch(text, kChristmasMorning);
    return std::pair(kChristmasMorning - read.from, read.to.value_or(read.from) - read.from);
  };
  for (const char* text : {"1h..30m", "09:00..09:30", "1h ago to 30m ago", "09:00+30m",
                           "2026-12-25T09:00:00+01:00+30min"}) {
    EXPECT_EQ(stretch(text), std::pair(kHour, 30 * kMinute)) << text;
  }
  for (const char* text : {"1h", "1h..", "2026-12-25T09:00:00+01:00"}) {
    EXPECT_EQ(stretch(text), std::pair(kHour, Nanos{0})) << text;
  }
  EXPECT_THROW(stretch("30m..1h"), UsageError);
}

RC_GTEST_FIXTURE_PROP(Moments, ThatKheatPrintsReadBack, ()) {
  const WallTime moment(
      *rc::gen::resize(100, rc::gen::inRange<std::int64_t>(0, 4'000'000'000'000)) * kMillisecond);
  RC_ASSERT(parse_moment(format_rfc3339(moment), WallTime{}) == moment);
}

RC_GTEST_FIXTURE_PROP(Moments, OfAnyTextAreReadOrRefusedAsWrongUsage, ()) {
  const std::vector<std::string> pieces{"1", "12",  "2026", "99999", ":", "-",
                                        "/", ".",   " ",    "+",     "t", "z",
                                        "@", "ago", "last", "dec",   "m", "pm"};
  std::string text;
  for (int i = *rc::gen::inRange(0, 12); i > 0; --i) text += *rc::gen::elementOf(pieces);
  const std::string answer = utc(text);
  RC_ASSERT(answer.ends_with('Z') || answer.starts_with("error: cannot read"));
}

}  // namespace
}  // namespace kheat
