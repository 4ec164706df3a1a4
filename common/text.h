#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kheat {

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);

// Every piece between separators, empty ones too.
std::vector<std::string_view> split(std::string_view text, char separator);
// The pieces between runs of white space.
std::vector<std::string_view> split_words(std::string_view text);

// The whole of `text` as an integer, or nothing.
template <typename Integer>
std::optional<Integer> parse_integer(std::string_view text, int base = 10) {
  Integer value{};
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (parsed.ec != std::errc{} || parsed.ptr != text.data() + text.size()) return std::nullopt;
  return value;
}

struct CodePoint {
  char32_t value = 0;
  std::uint8_t bytes = 1;
  bool valid = false;
};

// Decodes the first character of `text`, which must not be empty. A byte that starts no valid UTF-8
// sequence is returned alone, with `valid` false.
CodePoint first_code_point(std::string_view text);

// Spells each byte that is not part of valid UTF-8 as \xNN. Protobuf and JSON accept the result.
std::string valid_utf8(std::string_view text);

// As valid_utf8, and also escapes control and text-direction characters, so the result is one line
// that is safe to print on a terminal.
std::string printable(std::string_view text);

// A user's text in double quotes, for an error: at most 80 bytes of it, cut between characters.
// It escapes nothing, since Error::describe() does.
std::string in_quotes(std::string_view text);

// Two lower-case hex digits per byte.
std::string to_hex(std::string_view bytes);

// "2,455".
std::string with_commas(std::uint64_t number);

// Up to `limit` candidates of which `word` may be a misspelling, the nearest first.
std::vector<std::string> near_matches(std::string_view word,
                                      const std::vector<std::string>& candidates,
                                      std::size_t limit = 1);

// Reads a list of CPUs in the kernel's notation, "0-3,8", into ascending order.
// Throws UsageError for anything else, and for a CPU above 65,534.
std::vector<unsigned> parse_cpu_list(std::string_view text);
// The reverse, for CPUs in ascending order.
std::string format_cpu_list(const std::vector<unsigned>& cpus);
// "CPU 3" or "CPUs 2-7,9".
std::string name_cpus(const std::vector<unsigned>& cpus);

}  // namespace kheat
