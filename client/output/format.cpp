#include "client/output/format.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <langinfo.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <clocale>
#include <cmath>
#include <ctime>
#include <cwchar>

#include "common/text.h"

namespace kheat {
namespace {

struct Glyph {
  std::size_t bytes = 1;
  std::size_t columns = 1;
};

// The text is UTF-8, whatever the locale.
Glyph first_glyph(std::string_view text) {
  if (static_cast<unsigned char>(text[0]) < 0x80) return {};
  const CodePoint point = first_code_point(text);
  const int columns = point.valid ? wcwidth(static_cast<wchar_t>(point.value)) : 1;
  return {point.bytes, columns < 0 ? 1 : static_cast<std::size_t>(columns)};
}

std::tm local_time(WallTime time) {
  const std::time_t seconds = time.time_since_epoch() / kSecond;
  std::tm local{};
  localtime_r(&seconds, &local);
  return local;
}

}  // namespace

std::string percent(double cores) {
  const double value = 100 * cores;
  if (value > 0 && value < 0.05) return "<0.1%";
  return value < 999.95 ? fmt::format("{:.1f}%", value) : fmt::format("{:.0f}%", value);
}

std::string with_prefix(double number) {
  for (const std::string_view prefix : {"", " k", " M", " G"}) {
    if (std::abs(number) < 999.5) return fmt::format("{:.3g}{}", number, prefix);
    number /= 1000;
  }
  return fmt::format("{:.3g} T", number);
}

std::string count_of(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", with_commas(count), noun, count == 1 ? "" : "s");
}

std::string shell_word(std::string_view text) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("_-./:,=@+").find(static_cast<char>(c)) != std::string_view::npos;
  };
  // zsh expands a word that starts with "=".
  if (!text.empty() && text[0] != '=' && std::ranges::all_of(text, is_plain)) {
    return std::string(text);
  }
  return "'" + fmt::format("{}", fmt::join(split(text, '\''), "'\\''")) + "'";
}

std::string upper_case(std::string text) {
  for (char& c : text) {
    if (c >= 'a' && c <= 'z') c = static_cast<char>(c - 'a' + 'A');
  }
  return text;
}

std::string format_moment(WallTime time, WallTime now) {
  const std::tm then = local_time(time);
  const std::tm today = local_time(now);
  std::string clock = fmt::format("{:02}:{:02}:{:02}", then.tm_hour, then.tm_min, then.tm_sec);
  if (then.tm_year == today.tm_year && then.tm_yday == today.tm_yday) return clock;
  return fmt::format("{}-{:02}-{:02} {}", then.tm_year + 1900, then.tm_mon + 1, then.tm_mday,
                     clock);
}

std::string format_ago(WallTime time, WallTime now) {
  const std::int64_t seconds = (now - time) / kSecond;
  return seconds < 1 ? "just now" : format_duration(seconds * kSecond) + " ago";
}

std::string sparkline(std::span<const float> values, double least_top) {
  constexpr std::array<std::string_view, 8> kBlocks{"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  constexpr std::array<std::string_view, 8> kPlain{"_", ".", ",", "-", "=", "+", "*", "#"};
  double top = least_top;
  for (const float value : values) top = std::fmax(top, value);
  const auto& levels = unicode_locale() ? kBlocks : kPlain;
  std::string line;
  for (const float value : values) {
    if (std::isnan(value)) {
      line += ' ';
      continue;
    }
    const double level = value > 0 ? value / top * static_cast<double>(levels.size() - 1) : 0;
    line += levels.at(std::min(static_cast<std::size_t>(std::lround(level)), levels.size() - 1));
  }
  return line;
}

void adopt_locale() { (void)std::setlocale(LC_CTYPE, ""); }

bool unicode_locale() { return std::string_view(nl_langinfo(CODESET)) == "UTF-8"; }

std::size_t display_width(std::string_view text) {
  std::size_t width = 0;
  while (!text.empty()) {
    const Glyph glyph = first_glyph(text);
    width += glyph.columns;
    text.remove_prefix(glyph.bytes);
  }
  return width;
}

std::string cut_to(std::string_view text, std::size_t width, std::size_t tail) {
  if (display_width(text) <= width) return std::string(text);
  if (width == 0) return {};
  constexpr std::size_t kShortestHead = 8;
  std::string_view end;
  if (tail + kShortestHead <= width) end = text.substr(text.size() - std::min(tail, text.size()));
  while (!end.empty() && (static_cast<unsigned char>(end[0]) & 0xc0U) == 0x80) end.remove_prefix(1);
  width -= display_width(end);
  std::size_t bytes = 0;
  for (std::size_t used = 0;;) {
    const Glyph glyph = first_glyph(text.substr(bytes));
    used += glyph.columns;
    if (used >= width) break;
    bytes += glyph.bytes;
  }
  return fmt::format("{}{}{}", text.substr(0, bytes), unicode_locale() ? "…" : "~", end);
}

std::string wrap(std::string_view text, std::size_t width, std::string_view indent) {
  std::string wrapped;
  for (const std::string_view paragraph : split(text, '\n')) {
    std::string line;
    for (const std::string_view word : split_words(paragraph)) {
      if (!line.empty() && display_width(line) + 1 + display_width(word) > width) {
        wrapped += line + '\n';
        line.clear();
      }
      line.append(line.empty() ? indent : " ").append(word);
    }
    wrapped += line + '\n';
  }
  return wrapped;
}

}  // namespace kheat
