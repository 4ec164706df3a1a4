#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

// The A64 instructions that can hold an address, or a part of one. Each instruction is one word.
namespace kheat::isa::arm64 {

inline constexpr std::uint32_t kWordSize = 4;

// Bytes past the last whole word are left out.
std::vector<std::uint32_t> words_of(std::string_view code);

constexpr std::uint32_t bits(std::uint32_t word, unsigned lowest, unsigned count) {
  return word >> lowest & ((1U << count) - 1);
}

// An instruction that gives a place by its distance.
struct Relative {
  enum class Kind : std::uint8_t {
    branch,
    address,  // adr
    page,     // adrp: the distance is between 4 KiB pages, whatever the kernel's page size
    literal,  // a load from the place
  };
  Kind kind = Kind::branch;
  std::uint32_t field = 0;  // the bits that hold the distance
  std::int64_t distance = 0;
  std::uint8_t loaded = 0;  // bytes of a literal

  std::uint64_t target_from(std::uint64_t address) const;
};
std::optional<Relative> as_relative(std::uint32_t word);

// movn, movz or movk. A large number is built by one of the first two and then movk's.
struct WideMove {
  static constexpr std::uint32_t kField = 0xffffU << 5U;
  enum class Kind : std::uint8_t { inverted = 0, zeroing = 2, keeping = 3 };
  Kind kind = Kind::zeroing;
  bool is_64_bits = false;
  unsigned destination = 0;
  unsigned shift = 0;
  std::uint64_t immediate = 0;

  // What the register holds afterwards.
  std::uint64_t applied_to(std::uint64_t before) const;
};
std::optional<WideMove> as_wide_move(std::uint32_t word);

// `add Xd, Xn, #offset`, which completes the address that an adrp began.
struct AddOffset {
  static constexpr std::uint32_t kField = 0xfffU << 10U;
  unsigned source = 0;
  std::uint32_t offset = 0;
};
std::optional<AddOffset> as_add_offset(std::uint32_t word);

constexpr bool is_return(std::uint32_t word) { return (word & 0xfffffc1f) == 0xd65f0000; }

// False only if the instruction is sure to go on to the next one, to leave the register as it is,
// and not to have it as its first source.
bool may_touch(std::uint32_t word, unsigned number);

}  // namespace kheat::isa::arm64
