#include "daemon/store/format/columns.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/ascii.h"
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

std::pair<std::uint64_t, std::size_t> ColumnReader::long_number(std::string_view bytes) {
  std::uint64_t value = 0;
  for (std::size_t i = 0; i < bytes.size() && i < kLongestNumber; ++i) {
    const auto byte = static_cast<std::uint8_t>(bytes[i]);
    value |= std::uint64_t{byte & 0x7fU} << (7 * i);
    if (byte < 0x80) return {value, i + 1};
  }
  throw DamagedBlock("a number does not end");
}

void ColumnReader::refuse_index() { throw DamagedBlock("a number is out of range"); }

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
  std::string read;
  text(read);
  return read;
}

void ColumnReader::text(std::string& text) {
  const std::string_view stored = bytes();
  if (stored.size() > limits::kLongestText) throw DamagedBlock("a name is too long");
  text.assign(stored);
  make_valid_utf8(text);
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
