#include "daemon/store/format/columns.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/text.h"
#include "daemon/store/format/limits.h"

namespace kheat {

void ColumnWriter::make_room(std::size_t bytes) { buffer_.resize(size_ + size_ / 2 + bytes + 5); }

void ColumnWriter::bytes(std::string_view bytes) {
  number(bytes.size());
  append(bytes);
}

void ColumnWriter::append(std::string_view bytes) {
  if (buffer_.size() - size_ < bytes.size()) make_room(bytes.size());
  size_ += bytes.copy(buffer_.data() + size_, bytes.size());
}

void ColumnWriter::text(std::string_view text) {
  std::size_t size = std::min(text.size(), limits::kLongestText);
  const auto inside_character = [&] { return (static_cast<std::uint8_t>(text[size]) >> 6U) == 2; };
  while (size > 0 && size < text.size() && inside_character()) --size;
  bytes(text.substr(0, size));
}

std::uint64_t ColumnReader::long_number() {
  std::uint64_t value = 0;
  for (std::size_t i = 0; i < rest_.size() && i < kLongestNumber; ++i) {
    const auto byte = static_cast<std::uint8_t>(rest_[i]);
    value |= std::uint64_t{byte & 0x7fU} << (7 * i);
    if (byte < 0x80) {
      rest_.remove_prefix(i + 1);
      return value;
    }
  }
  throw DamagedBlock("a number does not end");
}

std::size_t ColumnReader::count(const ColumnReader& entries, std::size_t limit) {
  const std::uint64_t value = number();
  if (value > limit) {
    throw DamagedBlock(fmt::format("it claims {} entries where the limit is {}", value, limit));
  }
  if (value > entries.rest_.size()) throw DamagedBlock("it claims more entries than it holds");
  return value;
}

std::string_view ColumnReader::take(std::uint64_t size) {
  if (size > rest_.size()) throw DamagedBlock("it claims more bytes than it holds");
  const std::string_view taken = rest_.substr(0, size);
  rest_.remove_prefix(size);
  return taken;
}

std::string ColumnReader::text() {
  const std::string_view text = bytes();
  if (text.size() > limits::kLongestText) throw DamagedBlock("a name is too long");
  unsigned bits = 0;
  for (const char c : text) bits |= static_cast<std::uint8_t>(c);
  return bits < 0x80 ? std::string(text) : valid_utf8(text);
}

std::vector<ColumnReader> split_columns(std::string_view payload, std::size_t needed) {
  ColumnReader whole(payload);
  std::vector<std::uint64_t> sizes(whole.count(whole, limits::kColumns));
  if (sizes.size() < needed) throw DamagedBlock("a column is missing");
  for (std::uint64_t& size : sizes) size = whole.number();
  std::vector<ColumnReader> columns;
  columns.reserve(sizes.size());
  for (const std::uint64_t size : sizes) columns.emplace_back(whole.take(size));
  return columns;
}

}  // namespace kheat
