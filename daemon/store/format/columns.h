#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/error.h"

// A block's payload is a list of columns: streams of variable-length numbers and text. Values of
// one kind lie together, which is what makes them compress.
namespace kheat {

// The bytes are not a block that this version wrote or could have written.
class DamagedBlock : public Error {
 public:
  explicit DamagedBlock(const std::string& cause) : Error("a block is damaged", cause) {}
};

// Differences wrap, and small ones of either sign become small numbers.
inline std::uint64_t zigzag(std::uint64_t value, std::uint64_t expected) {
  const std::uint64_t difference = value - expected;
  return difference << 1U ^ (0 - (difference >> 63U));
}
inline std::uint64_t unzigzag(std::uint64_t code, std::uint64_t expected) {
  return expected + (code >> 1U ^ (0 - (code & 1U)));
}

inline constexpr std::size_t kLongestNumber = 10;

class ColumnWriter {
 public:
  void number(std::uint64_t value) {
    if (buffer_.size() - size_ < kLongestNumber) make_room(kLongestNumber);
    char* const first = buffer_.data();
    char* at = first + size_;
    for (; value >= 0x80; value >>= 7U) *at++ = static_cast<char>(value | 0x80U);
    *at++ = static_cast<char>(value);
    size_ = static_cast<std::size_t>(at - first);
  }
  void near(std::uint64_t value, std::uint64_t expected) { number(zigzag(value, expected)); }
  // append() writes only the bytes; bytes() writes their length first.
  void append(std::string_view bytes);
  void bytes(std::string_view bytes);
  // Cut at kLongestText.
  void text(std::string_view text);

  std::string_view content() const { return {buffer_.data(), size_}; }

 private:
  void make_room(std::size_t bytes);

  std::string buffer_;
  std::size_t size_ = 0;  // how much of the buffer is written
};

// Reads what a ColumnWriter wrote, from memory that outlives it. Trusts nothing: every method
// throws DamagedBlock rather than return a value that is out of bounds.
class ColumnReader {
 public:
  explicit ColumnReader(std::string_view bytes) : rest_(bytes) {}

  [[gnu::always_inline]] std::uint64_t number() {
    if (rest_.size() >= 3) [[likely]] {
      const auto byte = [&](std::size_t at) -> std::uint64_t {
        return static_cast<std::uint8_t>(rest_[at]);
      };
      if (byte(0) < 0x80) return taken(1, byte(0));
      if (byte(1) < 0x80) return taken(2, (byte(0) & 0x7fU) | byte(1) << 7U);
      if (byte(2) < 0x80) {
        return taken(3, (byte(0) & 0x7fU) | (byte(1) & 0x7fU) << 7U | byte(2) << 14U);
      }
    }
    const auto [value, size] = long_number(rest_);
    return taken(size, value);
  }
  [[gnu::always_inline]] std::uint64_t near(std::uint64_t expected) {
    return unzigzag(number(), expected);
  }
  // An index into a table of that size.
  [[gnu::always_inline]] std::uint32_t below(std::size_t size) {
    return checked_index(number(), size);
  }
  // How many entries follow in `entries`, where each takes at least a byte. Safe to allocate.
  std::size_t count(const ColumnReader& entries, std::size_t limit);
  // A value of an enum that a later release may extend. One beyond a byte becomes 255.
  template <typename Enum>
  Enum open_enum() {
    return static_cast<Enum>(std::min<std::uint64_t>(number(), UINT8_MAX));
  }

  bool empty() const { return rest_.empty(); }
  std::string_view take(std::uint64_t size);
  std::string_view bytes() { return take(number()); }
  // Always valid UTF-8.
  std::string text();
  // The same, into a string whose room is used again.
  void text(std::string& text);

  static std::uint32_t checked_index(std::uint64_t index, std::size_t size) {
    if (index >= size) refuse_index();
    return static_cast<std::uint32_t>(index);
  }

 private:
  // A number and its length in bytes. These two are static, so that a reader which is a local
  // variable can stay in registers.
  static std::pair<std::uint64_t, std::size_t> long_number(std::string_view bytes);
  [[noreturn]] static void refuse_index();

  std::uint64_t taken(std::size_t size, std::uint64_t value) {
    rest_.remove_prefix(size);
    return value;
  }

  std::string_view rest_;
};

// The columns of a payload, of which there must be at least `needed`. Later releases may add more.
std::vector<ColumnReader> split_columns(std::string_view payload, std::size_t needed);

}  // namespace kheat
