#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "common/text.h"

// For the places that check many thousands of names in a second.
namespace kheat {

inline bool is_ascii(std::string_view text) {
  std::uint64_t bits = 0;
  for (std::uint64_t word = 0; text.size() >= sizeof(word); text.remove_prefix(sizeof(word))) {
    std::memcpy(&word, text.data(), sizeof(word));
    bits |= word;
  }
  for (const char c : text) bits |= static_cast<std::uint8_t>(c);
  return (bits & 0x8080808080808080) == 0;
}

// As valid_utf8(), but it copies no text that is ASCII.
inline void make_valid_utf8(std::string& text) {
  if (!is_ascii(text)) text = valid_utf8(text);
}

}  // namespace kheat
