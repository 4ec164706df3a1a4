#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>

#include "common/text.h"

// Takes fields off the start of a line of text.
namespace kheat {

// Takes text up to the separator, and the spaces after it.
inline std::string_view take_field(std::string_view& line, char separator = ' ') {
  const std::string_view field = line.substr(0, line.find(separator));
  line.remove_prefix(std::min(line.size(), field.size() + 1));
  line.remove_prefix(std::min(line.size(), line.find_first_not_of(' ')));
  return field;
}

inline std::optional<std::uint64_t> take_hex(std::string_view& line, char separator = ' ') {
  std::string_view field = take_field(line, separator);
  if (field.starts_with("0x")) field.remove_prefix(2);
  return parse_integer<std::uint64_t>(field, 16);
}

}  // namespace kheat
