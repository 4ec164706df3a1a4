#include "common/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/nowide/utf/utf.hpp>
#include <numeric>
#include <utility>

#include "common/ascii.h"
#include "common/error.h"

namespace kheat {
namespace {

constexpr std::string_view kWhiteSpace = " \t\r\n";

bool steers_a_terminal(char32_t c) {
  return c < 0x20 || (c >= 0x7f && c < 0xa0) || (c >= 0x2028 && c <= 0x202e) ||
         (c >= 0x2066 && c <= 0x2069);
}

std::string spell_out(std::string_view text, bool controls_too) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    const CodePoint point = first_code_point(text);
    const std::string_view bytes = text.substr(0, point.bytes);
    if (!point.valid || (controls_too && steers_a_terminal(point.value))) {
      for (const char byte : bytes) result += "\\x" + to_hex({&byte, 1});
    } else {
      result += bytes;
    }
    text.remove_prefix(bytes.size());
  }
  return result;
}

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string_view trim(std::string_view text) {
  const std::size_t first = text.find_first_not_of(kWhiteSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kWhiteSpace) - first + 1);
}

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& c : result) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return result;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (true) {
    const std::size_t end = text.find(separator);
    pieces.push_back(text.substr(0, end));
    if (end == std::string_view::npos) return pieces;
    text.remove_prefix(end + 1);
  }
}

std::vector<std::string_view> split_words(std::string_view text) {
  std::vector<std::string_view> words;
  while (!(text = trim(text)).empty()) {
    words.push_back(text.substr(0, text.find_first_of(kWhiteSpace)));
    text.remove_prefix(words.back().size());
  }
  return words;
}

CodePoint first_code_point(std::string_view text) {
  namespace utf = boost::nowide::utf;
  const char* next = text.begin();
  const utf::code_point value = utf::utf_traits<char>::decode(next, text.end());
  if (value == utf::illegal || value == utf::incomplete) return {};
  return {value, static_cast<std::uint8_t>(next - text.begin()), true};
}

std::string valid_utf8(std::string_view text) {
  return is_ascii(text) ? std::string(text) : spell_out(text, false);
}

std::string printable(std::string_view text) { return spell_out(text, true); }

std::string in_quotes(std::string_view text) {
  constexpr std::size_t kLongestQuote = 80;
  std::size_t kept = 0;
  while (kept < text.size()) {
    const std::size_t next = kept + first_code_point(text.substr(kept)).bytes;
    if (next > kLongestQuote) break;
    kept = next;
  }
  return fmt::format("\"{}\"", text.substr(0, kept));
}

std::string to_hex(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string result;
  for (const char byte : bytes) {
    result += kDigits[static_cast<unsigned char>(byte) / 16];
    result += kDigits[static_cast<unsigned char>(byte) % 16];
  }
  return result;
}

std::string with_commas(std::uint64_t number) {
  std::string digits = std::to_string(number);
  for (std::size_t at = digits.size(); at > 3;) digits.insert(at -= 3, 1, ',');
  return digits;
}

std::vector<std::string> near_matches(std::string_view word,
                                      const std::vector<std::string>& candidates,
                                      std::size_t limit) {
  const std::string wanted = lower_case(word.substr(0, 256));
  const std::size_t tolerance = std::max<std::size_t>(2, wanted.size() / 3);
  std::vector<std::pair<std::size_t, std::string>> ranked;
  for (const std::string& candidate : candidates) {
    const std::string lowered = lower_case(std::string_view(candidate).substr(0, 256));
    const std::size_t distance = edit_distance(wanted, lowered);
    const bool contains = wanted.size() >= 3 && lowered.find(wanted) != std::string::npos;
    if (distance <= tolerance || contains) ranked.emplace_back(distance, candidate);
  }
  std::sort(ranked.begin(), ranked.end());
  ranked.erase(std::unique(ranked.begin(), ranked.end()), ranked.end());
  std::vector<std::string> nearest;
  for (auto& entry : ranked) {
    if (nearest.size() < limit) nearest.push_back(std::move(entry.second));
  }
  return nearest;
}

std::vector<unsigned> parse_cpu_list(std::string_view text) {
  constexpr unsigned kCpuLimit = 65535;
  std::vector<bool> listed;
  for (const std::string_view piece : split(text, ',')) {
    if (trim(piece).empty()) continue;
    const std::size_t dash = piece.find('-');
    const auto first = parse_integer<unsigned>(trim(piece.substr(0, dash)));
    const auto last = dash == std::string_view::npos
                          ? first
                          : parse_integer<unsigned>(trim(piece.substr(dash + 1)));
    if (!first || !last || *first > *last || *last >= kCpuLimit) {
      throw UsageError(fmt::format("{} is not a list of CPUs", in_quotes(text)),
                       fmt::format("{} is neither a CPU nor a rising range of CPUs below {}",
                                   in_quotes(trim(piece)), kCpuLimit),
                       "write it like 3, 0-7 or 0-3,8");
    }
    listed.resize(std::max<std::size_t>(listed.size(), *last + 1));
    std::fill(listed.begin() + *first, listed.begin() + *last + 1, true);
  }
  std::vector<unsigned> cpus;
  for (unsigned cpu = 0; cpu < listed.size(); ++cpu) {
    if (listed[cpu]) cpus.push_back(cpu);
  }
  return cpus;
}

std::string format_cpu_list(const std::vector<unsigned>& cpus) {
  std::string text;
  for (std::size_t first = 0, last = 0; first < cpus.size(); first = ++last) {
    while (last + 1 < cpus.size() && cpus[last + 1] == cpus[last] + 1) ++last;
    text += fmt::format("{}{}", first == 0 ? "" : ",", cpus[first]);
    if (first != last) text += fmt::format("-{}", cpus[last]);
  }
  return text;
}

std::string name_cpus(const std::vector<unsigned>& cpus) {
  return (cpus.size() == 1 ? "CPU " : "CPUs ") + format_cpu_list(cpus);
}

}  // namespace kheat
