#include "common/units.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>
#include <string>

#include "common/text.h"

namespace kheat {
namespace {

constexpr Nanos kMonth = 30 * kDay;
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
    TimeUnit{kMonth, "mo mos month months"},
    TimeUnit{365 * kDay, "y yr yrs year years"},
};

std::optional<Nanos> time_unit_named(std::string_view word) {
  for (const TimeUnit& unit : kTimeUnits) {
    for (const std::string_view spelling : split_words(unit.spellings)) {
      if (spelling == word) return unit.length;
    }
  }
  return std::nullopt;
}

AmbiguousInput two_readings(std::string_view text, const std::string& cause,
                            const std::string& fix) {
  return AmbiguousInput(fmt::format("cannot read {}", in_quotes(text)), "it is ambiguous: " + cause,
                        fix);
}

}  // namespace

Nanos parse_duration(std::string_view text) { return parse_duration_up_to(text, kLongestDuration); }

Nanos parse_duration_up_to(std::string_view text, Nanos longest) {
  const auto refuse = [&](const std::string& cause) {
    return UsageError(fmt::format("{} is not a length of time", in_quotes(text)), cause,
                      "write it like 500ms, 90s, 5min, 1h30m, 2d, 6mo or 1y");
  };
  if (trim(text).empty()) throw refuse("it is empty");

  double total = 0;
  std::string_view maybe_months;  // the number before a capital M
  bool has_clock_unit = false;    // beside hours or seconds, an M is minutes
  for (std::string_view rest = trim(text); !rest.empty();) {
    const bool first = rest.size() == trim(text).size();
    const std::string_view digits = rest.substr(0, rest.find_first_not_of("0123456789."));
    double amount = 0;
    const auto parsed = std::from_chars(digits.begin(), digits.end(), amount);
    if (parsed.ec != std::errc{} || parsed.ptr != digits.end()) {
      throw refuse(rest.front() == '-' ? "it is negative" : "a number is missing");
    }
    if (rest.substr(digits.size()).starts_with(',')) {
      throw refuse("a comma could mark decimals or thousands");
    }
    rest = trim(rest.substr(digits.size()));
    const std::string_view word = rest.substr(0, rest.find_first_of("0123456789.,- \t"));
    rest = trim(rest.substr(word.size()));
    const bool bare_number = word.empty() && first && rest.empty();
    const std::optional<Nanos> unit = bare_number ? kSecond : time_unit_named(lower_case(word));
    if (!unit) {
      throw refuse(word.empty() ? fmt::format("{} has no unit", digits.substr(0, 20))
                                : fmt::format("{} is not a unit", in_quotes(word)));
    }
    if (word != "M") {
      has_clock_unit = has_clock_unit || *unit <= kHour;
    } else if (amount > 0 && amount * kMonth <= longest) {
      maybe_months = digits.substr(0, 20);
    }
    total += amount * static_cast<double>(unit->count());
  }
  if (!maybe_months.empty() && !has_clock_unit) {
    throw two_readings(text, "M could mean minutes or months",
                       fmt::format("write {0}min or {0}mo", maybe_months));
  }
  if (total > static_cast<double>(kLongestDuration.count())) {
    throw refuse("it is more than ten years");
  }
  return Nanos(std::llround(total));
}

void refuse_unclear_mark(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789";
  text = trim(text);
  const std::size_t mark = text.find_first_not_of(kDigits);
  if (mark == 0 || mark > 3 || text[0] == '0' || (text[mark] != '.' && text[mark] != ',')) return;
  const std::string_view whole = text.substr(0, mark);
  const std::string_view after = text.substr(mark + 1);
  if (std::min(after.find_first_not_of(kDigits), after.size()) != 3) return;
  const std::string_view group = after.substr(0, 3);
  const std::string_view unit = after.substr(3, 20);
  // A repeated mark ("1,500,000") can only group thousands, so it is not ambiguous. The caller
  // refuses it as it does any other bad number.
  if (unit.starts_with(text[mark])) return;
  std::string decimal = fmt::format("{}.{}", whole, group);
  while (decimal.ends_with('0')) decimal.pop_back();
  if (decimal.ends_with('.')) decimal.pop_back();
  if (!group.ends_with('0')) decimal += '0';
  throw two_readings(text, fmt::format("\"{}\" could mark decimals or thousands", text[mark]),
                     fmt::format(R"(write "{0}{3}" or "{1}{2}{3}")", decimal, whole, group, unit));
}

}  // namespace kheat
