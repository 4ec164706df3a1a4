#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

namespace kheat {

// Reads values in turn, in this machine's byte order, from bytes that are not trusted. Past the end
// it gives zeros, and is no longer sound().
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes, std::uint64_t from = 0) : rest_(bytes) { skip(from); }

  bool sound() const { return sound_; }
  bool done() const { return rest_.empty(); }
  std::string_view rest() const { return rest_; }
  // The rest, up to its first NUL.
  std::string_view text() const { return rest_.substr(0, rest_.find('\0')); }

  void skip(std::uint64_t size) { take(size); }

  std::string_view take(std::uint64_t size) {
    if (size > rest_.size()) {
      sound_ = false;
      rest_.remove_prefix(rest_.size());
      return {};
    }
    const std::string_view bytes(rest_.data(), size);
    rest_.remove_prefix(size);
    return bytes;
  }

  template <typename Value>
  Value read() {
    Value value{};
    const std::string_view bytes = take(sizeof value);
    if (!bytes.empty()) std::memcpy(&value, bytes.data(), sizeof value);
    return value;
  }

  std::uint64_t uleb() { return leb(false); }
  std::int64_t sleb() { return static_cast<std::int64_t>(leb(true)); }

 private:
  std::uint64_t leb(bool is_signed) {
    std::uint64_t value = 0;
    for (unsigned shift = 0; shift < 64;) {
      const auto byte = read<std::uint8_t>();
      value |= std::uint64_t{byte & 0x7fU} << shift;
      shift += 7;
      if ((byte & 0x80U) != 0) continue;
      const bool negative = is_signed && shift < 64 && (byte & 0x40U) != 0;
      return negative ? value | ~std::uint64_t{0} << shift : value;
    }
    sound_ = false;
    return 0;
  }

  std::string_view rest_;
  bool sound_ = true;
};

}  // namespace kheat
