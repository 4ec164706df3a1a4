#include "client/time_spec.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <ctime>
#include <optional>
#include <string>
#include <vector>

#include "common/error.h"
#include "common/text.h"
#include "common/units.h"

namespace kheat {
namespace {

constexpr std::size_t kLongestMoment = 100;
constexpr int kLastYear = 2250;  // nanoseconds since 1970 overflow twelve years later
constexpr std::time_t kDaySeconds = kDay / kSecond;
constexpr std::string_view kDecimalDigits = "0123456789";

constexpr std::array<std::string_view, 12> kMonthNames{
    "january", "february", "march",     "april",   "may",      "june",
    "july",    "august",   "september", "october", "november", "december"};
constexpr std::array<std::string_view, 7> kWeekdayNames{
    "sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"};

// What the text says. The parts that it leaves out come from the present.
struct MomentParts {
  std::optional<int> year, month, day, weekday, days_back;
  bool before_today = false;  // "last friday"
  std::optional<Nanos> time_of_day;
  std::optional<std::time_t> utc_offset;
};

[[noreturn]] void refuse_moment(const std::string& cause,
                                const std::string& fix =
                                    "write it like 5m, \"10 min ago\", 03:00, yesterday, "
                                    "\"2026-12-25 03:00\" or @1798167600") {
  throw UsageError("", cause, fix);
}

bool all_digits(std::string_view text) {
  return !text.empty() && text.find_first_not_of(kDecimalDigits) == std::string_view::npos;
}

int number_in(std::string_view text, int lowest, int highest, std::string_view what) {
  const auto number = all_digits(text) ? parse_integer<int>(text) : std::nullopt;
  if (!number || *number < lowest || *number > highest) {
    refuse_moment(fmt::format("\"{}\" is not {}", text, what));
  }
  return *number;
}

template <std::size_t Count>
std::optional<int> index_of_name(const std::array<std::string_view, Count>& names,
                                 std::string_view word) {
  for (std::size_t i = 0; i < Count && word.size() >= 3; ++i) {
    if (names[i].starts_with(word)) return static_cast<int>(i);
  }
  return std::nullopt;
}

// Removes ".25" from the end of `text` and returns it as nanoseconds.
Nanos take_fraction(std::string_view& text) {
  const std::size_t point = text.find('.');
  if (point == std::string_view::npos) return 0ns;
  std::string digits(text.substr(point + 1));
  if (!all_digits(digits)) refuse_moment(fmt::format("\"{}\" is not a number", text));
  text = text.substr(0, point);
  digits.resize(9, '0');
  return Nanos(number_in(digits, 0, kSecond.count(), "a fraction"));
}

WallTime parse_epoch(std::string_view text) {
  const Nanos fraction = take_fraction(text);
  const auto seconds = all_digits(text) ? parse_integer<std::int64_t>(text) : std::nullopt;
  if (!seconds || *seconds > std::int64_t{kLastYear - 1970} * 365 * kDaySeconds) {
    refuse_moment("@ takes seconds since 1970, not milliseconds or anything else");
  }
  return WallTime(*seconds * kSecond + fraction);
}

// The time of day that "10.36", "10,36", "10.36.05", "1036", "0930" or "103605" would be.
std::optional<std::string> clock_reading_of(std::string_view text) {
  std::vector<std::string_view> fields;
  if (const std::size_t mark = text.find_first_of(".,"); mark != std::string_view::npos) {
    fields = split(text, text[mark]);
  } else if (text.size() == 4 || (text.size() == 3 && text[0] == '0')) {
    fields = {text.substr(0, text.size() - 2), text.substr(text.size() - 2)};
  } else if (text.size() == 6 && parse_integer<int>(text).value_or(0) % 3600 != 0) {
    // A whole number of hours, such as 172800, is a count of seconds.
    fields = {text.substr(0, 2), text.substr(2, 2), text.substr(4)};
  }
  if (fields.empty() || fields.size() > 3) return std::nullopt;
  std::string reading;
  for (const std::string_view field : fields) {
    const bool hour = reading.empty();
    if (!all_digits(field) || field.size() > 2 || (!hour && field.size() < 2) ||
        parse_integer<int>(field) > (hour ? 23 : 59)) {
      return std::nullopt;
    }
    reading += fmt::format("{}{}", hour ? "" : ":", field);
  }
  return reading;
}

// Whether "25.12" or "03/04" could be a day and a month, in either order.
bool could_be_day_and_month(std::string_view text) {
  const std::size_t mark = text.find_first_of("./-");
  if (mark > 2 || text.size() - mark != 3) return false;
  const int first = parse_integer<int>(text.substr(0, mark)).value_or(0);
  const int second = parse_integer<int>(text.substr(mark + 1)).value_or(0);
  const auto [less, more] = std::minmax(first, second);
  return less >= 1 && less <= 12 && more <= 31;
}

// A count of seconds as a script writes it: digits, without a leading zero.
bool is_count_of_seconds(std::string_view text) { return all_digits(text) && text[0] != '0'; }

// A number alone is seconds, unless people also write a time of day or a date that way.
void refuse_unclear_number(std::string_view text) {
  if (all_digits(text) && text.size() >= 8) {
    refuse_moment("so long a number could be a date, or seconds since 1970",
                  fmt::format("write a date like 2026-12-25, or @{}", text));
  }
  const std::optional<std::string> reading = clock_reading_of(text);
  if (reading && !is_count_of_seconds(text)) {
    if (std::count(reading->begin(), reading->end(), ':') == 2 && !all_digits(text)) {
      refuse_moment("it is ambiguous: it could be a time of day or a date",
                    fmt::format("write {}, or a date like 2026-12-25", *reading));
    }
    std::string seconds(text);
    std::replace(seconds.begin(), seconds.end(), ',', '.');
    refuse_moment("it is ambiguous: it could be a time of day or a number of seconds",
                  fmt::format("write {} or {}s", *reading, seconds));
  }
  if (could_be_day_and_month(text)) {
    refuse_moment("it is ambiguous: it could be a date, with the day or the month first",
                  "write a date like 2026-12-25 or \"25 Dec\", and a length with its unit");
  }
}

// `written` is `lowered` in the case that it was typed in, which tells M from m.
std::optional<Nanos> parse_time_ago(std::string_view lowered, std::string_view written) {
  std::string_view text = lowered;
  const bool certain = text.ends_with("ago") || text.starts_with('-');
  if (text.ends_with("ago")) text = trim(text.substr(0, text.size() - 3));
  if (text.starts_with("now")) text = trim(text.substr(3));
  if (text.empty() && !certain) return 0ns;
  if (text.starts_with('-')) text.remove_prefix(1);
  std::string length(text.empty() ? text
                                  : written.substr(text.data() - lowered.data(), text.size()));
  for (const std::string_view one : {"a ", "an ", "last "}) {
    if (text.starts_with(one)) length.replace(0, one.size(), "1 ");
  }
  try {
    return parse_duration(length);
  } catch (const AmbiguousInput&) {
    throw;
  } catch (const UsageError& error) {
    if (certain) refuse_moment(error.cause());
    return std::nullopt;
  }
}

// Splits into words, and also around the T and before the zone of "2026-12-25t03:00+01:00".
// "3 pm" becomes one word.
std::vector<std::string> moment_words(std::string_view text) {
  std::string spaced;
  bool in_clock = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    const bool after_digit = i > 0 && std::isdigit(static_cast<unsigned char>(text[i - 1])) != 0;
    const bool joins_date = c == 't' && after_digit && all_digits(text.substr(i + 1, 1));
    if (in_clock && (c == '+' || c == '-' || c == 'z' || c == 'u')) spaced += ' ';
    spaced += c == ',' || joins_date ? ' ' : c;
    in_clock = c == ':' || (in_clock && c != ' ');
  }
  std::vector<std::string> words;
  for (std::string_view word : split_words(spaced)) {
    if (word == "a.m." || word == "p.m.") word = word[0] == 'a' ? "am" : "pm";
    if ((word == "am" || word == "pm") && !words.empty()) {
      words.back() += word;
    } else if (word != "at") {
      words.emplace_back(word);
    }
  }
  return words;
}

Nanos parse_time_of_day(std::string_view word) {
  if (word == "midnight") return 0ns;
  if (word == "noon") return 12 * kHour;
  const bool afternoon = word.ends_with("pm");
  const bool twelve_hours = afternoon || word.ends_with("am");
  if (twelve_hours) word.remove_suffix(2);
  std::vector<std::string_view> fields = split(word, ':');
  if (fields.size() > 3) refuse_moment(fmt::format("\"{}\" is not a time of day", word));
  Nanos time = fields.size() == 3 ? take_fraction(fields[2]) : 0ns;
  time += kHour * (twelve_hours ? number_in(fields[0], 1, 12, "an hour") % 12 + (afternoon ? 12 : 0)
                                : number_in(fields[0], 0, 23, "an hour"));
  if (fields.size() > 1) time += kMinute * number_in(fields[1], 0, 59, "a minute");
  if (fields.size() > 2) time += kSecond * number_in(fields[2], 0, 60, "a second");
  return time;
}

std::time_t parse_utc_offset(std::string word) {
  const int sign = word[0] == '-' ? -1 : 1;
  word.erase(0, 1);
  std::erase(word, ':');
  if (word.size() <= 2) word += "00";
  const int hours = number_in(word.substr(0, word.size() - 2), 0, 23, "an offset in hours");
  return std::time_t{sign} * 60 *
         (hours * 60 + number_in(word.substr(word.size() - 2), 0, 59, "a minute"));
}

void parse_numeric_date(std::string_view word, MomentParts& parts) {
  std::vector<std::string_view> fields = split(word, word[word.find_first_of("-/.")]);
  if (fields.size() != 3 || (fields[0].size() != 4 && fields[2].size() != 4)) {
    refuse_moment(fmt::format("\"{}\" is not a date with a four-digit year", word));
  }
  if (fields[0].size() != 4) {
    const int first = number_in(fields[0], 1, 31, "a day or a month");
    const int second = number_in(fields[1], 1, 31, "a day or a month");
    if (first <= 12 && second <= 12 && first != second) {
      refuse_moment(
          "it is ambiguous: either the day or the month could come first",
          fmt::format("write {0}-{1:02}-{2:02} or {0}-{2:02}-{1:02}", fields[2], first, second));
    }
    fields = {fields[2], fields[first > 12 ? 1 : 0], fields[first > 12 ? 0 : 1]};
  }
  parts.year = number_in(fields[0], 1970, kLastYear, "a year from 1970 on");
  parts.month = number_in(fields[1], 1, 12, "a month");
  parts.day = number_in(fields[2], 1, 31, "a day of the month");
}

std::string_view without_ordinal(std::string_view word) {
  for (const std::string_view suffix : {"st", "nd", "rd", "th"}) {
    if (word.ends_with(suffix)) return word.substr(0, word.size() - 2);
  }
  return word;
}

void parse_moment_word(const std::string& word, MomentParts& parts) {
  const bool numeric = all_digits(word.substr(0, 1));
  const bool clock = word == "noon" || word == "midnight" ||
                     (numeric && (word.find(':') != std::string::npos || word.ends_with('m')));
  const auto month = index_of_name(kMonthNames, word);
  const auto weekday = index_of_name(kWeekdayNames, word);
  if (word == "z" || word == "utc" || word == "gmt") {
    parts.utc_offset = 0;
  } else if ((word[0] == '+' || word[0] == '-') && parts.time_of_day) {
    parts.utc_offset = parse_utc_offset(word);
  } else if (clock && !parts.time_of_day) {
    parts.time_of_day = parse_time_of_day(word);
  } else if ((word == "today" || word == "yesterday") && !parts.days_back) {
    parts.days_back = word == "today" ? 0 : 1;
  } else if (word == "last") {
    parts.before_today = true;
  } else if (month && !parts.month) {
    parts.month = *month + 1;
  } else if (weekday && !parts.weekday) {
    parts.weekday = weekday;
  } else if (all_digits(word) && word.size() == 4 && !parts.year) {
    parts.year = number_in(word, 1970, kLastYear, "a year from 1970 on");
  } else if (all_digits(without_ordinal(word)) && !parts.day) {
    parts.day = number_in(without_ordinal(word), 1, 31, "a day of the month");
  } else if (numeric && word.find_first_of("-/.") != std::string::npos && !parts.day) {
    parse_numeric_date(word, parts);
  } else {
    refuse_moment(fmt::format("\"{}\" is not understood here", word));
  }
}

std::time_t local_offset_at(std::time_t moment) {
  std::tm local{};
  localtime_r(&moment, &local);
  return local.tm_gmtoff;
}

// Below, a "reading" is what a clock shows, as seconds since it showed 1970-01-01 00:00.
std::tm calendar_of(std::time_t reading) {
  std::tm calendar{};
  gmtime_r(&reading, &calendar);
  return calendar;
}

std::string reading_with_offset(std::time_t reading, std::time_t offset) {
  return fmt::format("{}{}{:02}:{:02}", format_rfc3339(WallTime(reading * kSecond)).substr(0, 19),
                     offset < 0 ? '-' : '+', std::abs(offset) / 3600, std::abs(offset) / 60 % 60);
}

std::time_t moment_of_local_reading(std::time_t reading, bool start_of_day) {
  const std::time_t before = local_offset_at(reading - kDaySeconds);
  const std::time_t after = local_offset_at(reading + kDaySeconds);
  const bool shown_before = local_offset_at(reading - before) == before;
  const bool shown_after = local_offset_at(reading - after) == after;
  if (before == after || shown_before != shown_after || start_of_day) {
    return reading - (shown_before || !shown_after ? before : after);
  }
  refuse_moment(shown_before ? "it is ambiguous: the clocks went back, so that time came twice"
                             : "the clocks went forward, so that time never came",
                fmt::format("write {} or {}", reading_with_offset(reading, before),
                            reading_with_offset(reading, after)));
}

// The reading at the start of the day that is meant: the latest that fits, if several do.
std::time_t reading_of_day(const MomentParts& parts, std::time_t present) {
  const std::time_t today = present - present % kDaySeconds;
  if (parts.year || parts.month || parts.day) {
    if (!parts.month || !parts.day || parts.days_back) {
      refuse_moment("a date needs one day and one month");
    }
    const std::tm current = calendar_of(today);
    const bool ahead =
        std::pair(*parts.month - 1, *parts.day) > std::pair(current.tm_mon, current.tm_mday);
    std::tm date{.tm_mday = *parts.day,
                 .tm_mon = *parts.month - 1,
                 .tm_year = parts.year ? *parts.year - 1900 : current.tm_year - (ahead ? 1 : 0)};
    const std::time_t reading = timegm(&date);
    if (date.tm_mday != *parts.day) refuse_moment("that month has no such day");
    return reading;
  }
  if (parts.days_back) return today - *parts.days_back * kDaySeconds;
  if (!parts.weekday && !parts.time_of_day) refuse_moment("it names neither a day nor a time");
  const int back = parts.weekday ? (calendar_of(today).tm_wday - *parts.weekday + 7) % 7 : 0;
  const bool ahead =
      parts.before_today || today + parts.time_of_day.value_or(0ns) / kSecond > present;
  return today - kDaySeconds * (back > 0 || !ahead ? back : parts.weekday ? 7 : 1);
}

WallTime parse_calendar_moment(std::string_view text, WallTime now) {
  MomentParts parts;
  for (const std::string& word : moment_words(text)) parse_moment_word(word, parts);
  tzset();
  const std::time_t present =
      now.time_since_epoch() / kSecond +
      parts.utc_offset.value_or(local_offset_at(now.time_since_epoch() / kSecond));
  const Nanos time_of_day = parts.time_of_day.value_or(0ns);
  const std::time_t reading = reading_of_day(parts, present) + time_of_day / kSecond;
  const std::time_t moment = parts.utc_offset
                                 ? reading - *parts.utc_offset
                                 : moment_of_local_reading(reading, !parts.time_of_day);
  return WallTime(moment * kSecond + time_of_day % kSecond);
}

}  // namespace

WallTime parse_moment(std::string_view text, WallTime now) {
  try {
    if (text.size() > kLongestMoment) refuse_moment("it is too long");
    const std::string lowered = lower_case(trim(text));
    if (lowered.empty()) refuse_moment("it is empty");
    if (lowered[0] == '@') return parse_epoch(std::string_view(lowered).substr(1));
    refuse_unclear_number(lowered);
    if (const std::optional<Nanos> ago = parse_time_ago(lowered, trim(text))) return now - *ago;
    return parse_calendar_moment(lowered, now);
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("cannot read \"{}\" as a time", text.substr(0, kLongestMoment)),
                     error.cause(), error.fix());
  }
}

std::optional<std::string> doubt_about_moment(std::string_view text) {
  text = trim(text);
  const std::optional<std::string> reading = clock_reading_of(text);
  if (!reading || !is_count_of_seconds(text)) return std::nullopt;
  return fmt::format("note: {0} is read as {0} seconds ago. For the time of day, write {1}.", text,
                     *reading);
}

Stretch parse_stretch(std::string_view text, WallTime now) {
  text = trim(text);
  for (const std::string_view separator : {"..", " to "}) {
    const std::size_t at = text.find(separator);
    if (at == std::string_view::npos) continue;
    Stretch stretch{parse_moment(text.substr(0, at), now)};
    const std::string_view end = text.substr(at + separator.size());
    if (end.empty()) return stretch;
    stretch.to = parse_moment(end, now);
    if (*stretch.to > stretch.from) return stretch;
    throw UsageError(fmt::format("\"{}\" is empty", text),
                     fmt::format("it starts at {} and ends at {}", format_rfc3339(stretch.from),
                                 format_rfc3339(*stretch.to)),
                     "put the earlier moment first");
  }
  // A length ends in its unit, where an offset from UTC ends in a digit.
  const std::size_t plus = text.rfind('+');
  if (plus == std::string_view::npos || all_digits(text.substr(text.size() - 1))) {
    return {parse_moment(text, now)};
  }
  const WallTime from = parse_moment(text.substr(0, plus), now);
  return {from, from + parse_duration(text.substr(plus + 1))};
}

}  // namespace kheat
