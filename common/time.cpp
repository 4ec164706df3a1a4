#include "common/time.h"

#include <fmt/core.h>

#include <array>
#include <charconv>
#include <cmath>
#include <ctime>
#include <optional>

#include "common/error.h"
#include "common/text.h"

namespace kheat {
namespace {

constexpr Nanos kLongestDuration = 3653 * kDay;

struct TimeUnit {
  Nanos length;
  std::string_view spellings;
};

constexpr std::array kTimeUnits{
    TimeUnit{kMicrosecond, "us µs usec usecs microsecond microseconds"},
    TimeUnit{kMillisecond, "ms msec msecs millisecond milliseconds"},
    TimeUnit{kSecond, "s sec secs second seconds"},
    TimeUnit{kMinute, "m min mins minute minutes"},
    TimeUnit{kHour, "h hr hrs hour hours"},
    TimeUnit{kDay, "d day days"},
    TimeUnit{7 * kDay, "w wk week weeks"},
};

std::optional<Nanos> time_unit_named(std::string_view word) {
  for (const TimeUnit& unit : kTimeUnits) {
    for (const std::string_view spelling : split_words(unit.spellings)) {
      if (spelling == word) return unit.length;
    }
  }
  return std::nullopt;
}

}  // namespace

Nanos read_clock(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * kSecond + now.tv_nsec;
}

WallTime wall_now() { return read_clock(CLOCK_REALTIME); }
MonoTime mono_now() { return read_clock(CLOCK_MONOTONIC); }

Nanos parse_duration(std::string_view text) {
  const auto refuse = [&](const std::string& cause) {
    return UsageError(fmt::format("\"{}\" is not a length of time", text.substr(0, 80)), cause,
                      "write it like 500ms, 90s, 5m, 1h30m or 2d");
  };
  const std::string lowered = lower_case(trim(text));
  if (lowered.empty()) throw refuse("it is empty");

  double total = 0;
  for (std::string_view rest = lowered; !rest.empty();) {
    const bool first = rest.size() == lowered.size();
    const std::string_view digits = rest.substr(0, rest.find_first_not_of("0123456789."));
    double amount = 0;
    const auto parsed = std::from_chars(digits.begin(), digits.end(), amount);
    if (parsed.ec != std::errc{} || parsed.ptr != digits.end()) {
      throw refuse(rest.front() == '-' ? "it is negative" : "a number is missing");
    }
    rest = trim(rest.substr(digits.size()));
    const std::string_view word = rest.substr(0, rest.find_first_of("0123456789.,- \t"));
    rest = trim(rest.substr(word.size()));
    const bool bare_number = word.empty() && first && rest.empty();
    const std::optional<Nanos> unit = bare_number ? kSecond : time_unit_named(word);
    if (!unit) {
      throw refuse(word.empty() ? fmt::format("{} has no unit", digits.substr(0, 20))
                                : fmt::format("\"{}\" is not a unit", word.substr(0, 20)));
    }
    total += amount * static_cast<double>(*unit);
  }
  if (total > static_cast<double>(kLongestDuration)) throw refuse("it is more than ten years");
  return std::llround(total);
}

std::string format_duration(Nanos time) {
  const auto scaled = [&](Nanos unit) {
    return static_cast<double>(time) / static_cast<double>(unit);
  };
  const auto pair = [&](Nanos big, const char* big_name, Nanos small, const char* small_name) {
    const Nanos rounded = (time + small / 2) / small * small;
    const std::string lead = fmt::format("{} {}", rounded / big, big_name);
    const Nanos rest = rounded % big / small;
    return rest == 0 ? lead : fmt::format("{} {} {}", lead, rest, small_name);
  };
  if (time == 0) return "0 s";
  if (time < 999'500) return fmt::format("{:.3g} us", scaled(kMicrosecond));
  if (time < 999'500'000) return fmt::format("{:.3g} ms", scaled(kMillisecond));
  if (time < 10 * kSecond) return fmt::format("{:.2g} s", scaled(kSecond));
  if (time < 100 * kSecond) return fmt::format("{:.0f} s", scaled(kSecond));
  if (time < kHour - kSecond / 2) return pair(kMinute, "min", kSecond, "s");
  if (time < 2 * kDay) return pair(kHour, "h", kMinute, "min");
  return pair(kDay, "d", kHour, "h");
}

std::string format_rfc3339(WallTime time) {
  const Nanos fraction = (time % kSecond + kSecond) % kSecond;
  const std::time_t seconds = time / kSecond - (time % kSecond < 0 ? 1 : 0);
  std::tm utc{};
  gmtime_r(&seconds, &utc);
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:03}Z", utc.tm_year + 1900,
                     utc.tm_mon + 1, utc.tm_mday, utc.tm_hour, utc.tm_min, utc.tm_sec,
                     fraction / kMillisecond);
}

}  // namespace kheat
