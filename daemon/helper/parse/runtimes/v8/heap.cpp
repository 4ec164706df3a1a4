#include "daemon/helper/parse/runtimes/v8/heap.h"

#include <algorithm>
#include <boost/locale/encoding_utf.hpp>
#include <cstring>

#include "bpf/runtimes/v8.h"

namespace kheat::user::v8 {
namespace {

constexpr std::uint32_t kNoType = 1U << 16U;
constexpr std::uint64_t kMapType = 12;
constexpr std::uint64_t kArrayLength = 8;
constexpr std::size_t kMostFollowed = 1U << 16U;

// A string's type is made of bits. Its fields start after its length.
constexpr std::uint32_t kFirstOtherType = 128;
constexpr std::uint32_t kShapeBits = 7;
constexpr std::uint32_t kOneByteBit = 8;
constexpr std::uint32_t kUncachedBit = 16;
constexpr std::uint32_t kSequential = 0, kConcatenated = 1, kExternal = 2, kSliced = 3, kThin = 5;
constexpr std::uint64_t kStringLength = 12, kStringFirst = 16, kStringSecond = 24;

constexpr std::uint32_t kLongestText = 1024;

void append_units(std::string_view bytes, std::uint64_t width, std::u16string& text) {
  const std::size_t start = text.size();
  text.resize(start + bytes.size() / width);
  if (width == 2) {
    std::memcpy(text.data() + start, bytes.data(), bytes.size());
    return;
  }
  std::transform(bytes.begin(), bytes.end(), text.data() + start,
                 [](char each) { return static_cast<std::uint8_t>(each); });
}

}  // namespace

Tagged Heap::field(Tagged object, std::uint64_t offset) {
  expect_in_memory(v8_is_object(object) != 0, "a pointer leads to no object");
  expect_in_memory(followed_.size() < kMostFollowed, "an object has too many parts");
  const std::uint64_t address = object - V8_TAG + offset;
  return followed_.emplace_back(address, memory_.word(address)).second;
}

std::int32_t Heap::integer(Tagged object, std::uint64_t offset) const {
  const Tagged value = memory_.word(object - V8_TAG + offset);
  expect_in_memory(static_cast<std::uint32_t>(value) == 0, "a field is not an integer");
  return static_cast<std::int32_t>(value >> 32U);
}

std::uint32_t Heap::length(Tagged array) const {
  const std::int32_t length = integer(array, kArrayLength);
  expect_in_memory(length >= 0, "an array has a negative length");
  return static_cast<std::uint32_t>(length);
}

std::uint32_t Heap::type_of(Tagged value) {
  if (v8_is_object(value) == 0) return kNoType;
  // The collector puts an object's new address in place of its map, without a tag. The rest of the
  // old copy stays as it is for as long as a live object points at it.
  Tagged map = field(value, 0);
  if (v8_is_object(map) == 0) map = memory_.word(map);
  expect_in_memory(v8_is_object(map) != 0, "an object has no map");
  return memory_.read<std::uint16_t>(map - V8_TAG + kMapType);
}

Tagged Heap::expect(Tagged value, std::uint16_t type) {
  expect_in_memory(type_of(value) == type, "an object is of another type");
  return value;
}

bool Heap::is_string(Tagged value) { return type_of(value) < kFirstOtherType; }

std::string Heap::bytes(Tagged array, std::uint16_t type) {
  return memory_.bytes(array - V8_TAG + V8_ARRAY_DATA, length(expect(array, type)));
}

std::uint32_t Heap::string_length(Tagged string) const {
  return memory_.read<std::uint32_t>(string - V8_TAG + kStringLength);
}

std::u16string Heap::characters(Tagged string, std::uint32_t from, std::uint32_t to) {
  std::u16string text;
  struct Part {
    Tagged string;
    std::uint64_t from, to;
  };
  for (std::vector<Part> parts{{string, from, to}}; !parts.empty();) {
    const Part part = parts.back();
    parts.pop_back();
    if (part.from >= part.to) continue;
    const std::uint32_t type = type_of(part.string);
    expect_in_memory(type < kFirstOtherType && part.to <= string_length(part.string),
                     "a string is damaged");
    const std::uint32_t shape = type & kShapeBits;
    if (shape == kSequential || (shape == kExternal && (type & kUncachedBit) == 0)) {
      const std::uint64_t width = (type & kOneByteBit) != 0 ? 1 : 2;
      const std::uint64_t data = shape == kSequential ? part.string - V8_TAG + kStringFirst
                                                      : field(part.string, kStringSecond);
      append_units(memory_.bytes(data + part.from * width, (part.to - part.from) * width), width,
                   text);
    } else if (shape == kConcatenated) {
      const Tagged first = field(part.string, kStringFirst);
      const std::uint64_t split = string_length(first);
      parts.push_back({field(part.string, kStringSecond), std::max(part.from, split) - split,
                       std::max(part.to, split) - split});
      parts.push_back({first, part.from, std::min(part.to, split)});
    } else {
      expect_in_memory(shape == kSliced || shape == kThin, "a string's text is out of reach");
      const auto start =
          static_cast<std::uint32_t>(shape == kThin ? 0 : integer(part.string, kStringSecond));
      parts.push_back({field(part.string, kStringFirst), start + part.from, start + part.to});
    }
  }
  return text;
}

std::string Heap::text(Tagged value) {
  if (!is_string(value)) return {};
  return boost::locale::conv::utf_to_utf<char>(
      characters(value, 0, std::min(string_length(value), kLongestText)));
}

void Heap::expect_unchanged() const {
  // From the last back, so that each object is still in place after its fields were seen again.
  for (auto each = followed_.rbegin(); each != followed_.rend(); ++each) {
    expect_in_memory(memory_.word(each->first) == each->second, "an object has changed");
  }
}

}  // namespace kheat::user::v8
