#include "daemon/isa/arm64/instruction.h"

#include <boost/endian/conversion.hpp>

namespace kheat::isa::arm64 {
namespace {

constexpr std::uint64_t kAdrpPage = 4096;

std::int64_t sign_extended(std::uint64_t value, unsigned width) {
  return static_cast<std::int64_t>(value << (64 - width)) >> (64 - width);
}

Relative in_words(Relative::Kind kind, std::uint32_t word, unsigned lowest, unsigned count) {
  return {kind, ((1U << count) - 1) << lowest,
          sign_extended(bits(word, lowest, count), count) * kWordSize};
}

std::uint8_t size_of_literal(std::uint32_t word) {
  const std::uint32_t size = bits(word, 30, 2);
  const bool is_vector = bits(word, 26, 1) != 0;
  if (size == 3) return 0;  // a prefetch
  return is_vector || size < 2 ? 4U << size : 4;
}

}  // namespace

std::vector<std::uint32_t> words_of(std::string_view code) {
  std::vector<std::uint32_t> words(code.size() / kWordSize);
  const auto* bytes = reinterpret_cast<const unsigned char*>(code.data());
  for (std::size_t i = 0; i < words.size(); ++i) {
    words[i] = boost::endian::load_little_u32(bytes + i * kWordSize);
  }
  return words;
}

std::uint64_t Relative::target_from(std::uint64_t address) const {
  if (kind == Kind::page) address -= address % kAdrpPage;
  return address + static_cast<std::uint64_t>(distance);
}

std::optional<Relative> as_relative(std::uint32_t word) {
  using Kind = Relative::Kind;
  if ((word & 0x7c000000) == 0x14000000) return in_words(Kind::branch, word, 0, 26);  // b, bl
  if ((word & 0xff000000) == 0x54000000) return in_words(Kind::branch, word, 5, 19);  // b.cond
  if ((word & 0x7e000000) == 0x34000000) return in_words(Kind::branch, word, 5, 19);  // cbz, cbnz
  if ((word & 0x7e000000) == 0x36000000) return in_words(Kind::branch, word, 5, 14);  // tbz, tbnz
  if ((word & 0x3b000000) == 0x18000000) {
    Relative load = in_words(Kind::literal, word, 5, 19);
    load.loaded = size_of_literal(word);
    return load;
  }
  if ((word & 0x1f000000) != 0x10000000) return std::nullopt;
  constexpr std::uint32_t kSplitField = 0x60ffffe0;
  const std::int64_t count = sign_extended(bits(word, 5, 19) << 2U | bits(word, 29, 2), 21);
  if (bits(word, 31, 1) == 0) return Relative{Kind::address, kSplitField, count};
  return Relative{Kind::page, kSplitField, count * static_cast<std::int64_t>(kAdrpPage)};
}

std::uint64_t WideMove::applied_to(std::uint64_t before) const {
  std::uint64_t value = immediate << shift;
  if (kind == Kind::inverted) value = ~value;
  if (kind == Kind::keeping) value |= before & ~(std::uint64_t{0xffff} << shift);
  return is_64_bits ? value : static_cast<std::uint32_t>(value);
}

std::optional<WideMove> as_wide_move(std::uint32_t word) {
  const bool is_64_bits = bits(word, 31, 1) != 0;
  const std::uint32_t kind = bits(word, 29, 2);
  const unsigned shift = 16 * bits(word, 21, 2);
  if (bits(word, 23, 6) != 0x25 || kind == 1 || (!is_64_bits && shift > 16)) return std::nullopt;
  return WideMove{static_cast<WideMove::Kind>(kind), is_64_bits, bits(word, 0, 5), shift,
                  bits(word, 5, 16)};
}

std::optional<AddOffset> as_add_offset(std::uint32_t word) {
  if ((word & 0xffc00000) != 0x91000000) return std::nullopt;
  return AddOffset{bits(word, 5, 5), bits(word, 10, 12)};
}

bool may_touch(std::uint32_t word, unsigned number) {
  const bool is_branch_or_system = bits(word, 26, 3) == 5;
  if (is_branch_or_system || bits(word, 0, 5) == number) return true;
  if (as_wide_move(word) || as_relative(word)) return false;
  const bool is_load_or_store = (word & 0x0a000000) == 0x08000000;
  if (!is_load_or_store) return bits(word, 5, 5) == number;
  return bits(word, 5, 5) == number || bits(word, 10, 5) == number || bits(word, 16, 5) == number;
}

}  // namespace kheat::isa::arm64
