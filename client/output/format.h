#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "common/time.h"

// Numbers, times and text as people see them.
namespace kheat {

// Cores as a percentage of one CPU: "84.2%". Anything above zero is at least "<0.1%".
std::string percent(double cores);

// "1.2 G" for cycles per second, and the like.
std::string with_prefix(double number);

// "1 sample", "2,455 samples".
std::string count_of(std::uint64_t count, std::string_view noun);

// Of ASCII letters only, for a column's title.
std::string upper_case(std::string text);

// Text as one word of a shell command, in quotes if it needs them.
std::string shell_word(std::string_view text);

// Local time: "03:00:00" today, else "2026-12-25 03:00:00".
std::string format_moment(WallTime time, WallTime now);

// "4 s ago".
std::string format_ago(WallTime time, WallTime now);

// One character per value, scaled to the highest, or to `least_top` if that is higher. NaN is a
// blank. ASCII where the locale is not UTF-8.
std::string sparkline(std::span<const float> values, double least_top = 0.05);

// Takes the character set, and nothing else, from the environment. Call it first in main().
void adopt_locale();

// Whether the locale can show more than ASCII.
bool unicode_locale();

// The terminal columns that printable text takes up.
std::size_t display_width(std::string_view text);

// Printable text, cut to `width` columns with a mark where it is cut. Its last `tail` bytes, less
// a part of a character, are kept after the mark if they leave room before it.
std::string cut_to(std::string_view text, std::size_t width, std::size_t tail = 0);

// Breaks lines between words, starts each with `indent`, and ends each with a newline.
std::string wrap(std::string_view text, std::size_t width = 80, std::string_view indent = {});

}  // namespace kheat
