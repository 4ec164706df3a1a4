#include "daemon/isa/leaf.h"

#include <cstring>
#include <optional>

#include "daemon/isa/arm64/instruction.h"

namespace kheat::isa::arm64 {
namespace {

using Flow = LeafStep::Kind;

constexpr unsigned kFrameRegister = 29;
constexpr unsigned kLinkRegister = 30;

std::optional<std::uint32_t> word_at(const CodeAt& code, std::uint64_t address) {
  const std::string_view bytes = code(address);
  if (bytes.size() < kWordSize || address % kWordSize != 0) return std::nullopt;
  std::uint32_t word = 0;
  std::memcpy(&word, bytes.data(), kWordSize);
  return word;
}

// bl, or blr with or without authentication.
bool is_call(std::uint32_t word) {
  return (word & 0xfc000000) == 0x94000000 || (word & 0xfefff000) == 0xd63f0000;
}

bool is_pair(std::uint32_t word) { return (word & 0x3e000000) == 0x28000000; }

// stp, or str with a constant offset.
bool is_plain_store(std::uint32_t word) {
  return (is_pair(word) && bits(word, 22, 1) == 0) || (word & 0x3fc00000) == 0x39000000 ||
         (word & 0x3fe00000) == 0x38000000;
}

LeafStep leaf_step(const CodeAt& code, std::uint64_t address, std::int64_t /*pushed*/) {
  const auto read = word_at(code, address);
  if (!read) return {};
  const std::uint32_t word = *read;
  const bool returns = word == 0xd65f03c0 || (word & 0xfffffbff) == 0xd65f0bff;  // ret, retaa
  const bool makes_frame = (word & 0xffc003ff) == 0x910003fd;                    // add x29, sp, #N
  if (returns || makes_frame) return {Flow::finds_caller};
  if (is_call(word)) return {Flow::has_frame};

  if (const auto relative = as_relative(word);
      relative && relative->kind == Relative::Kind::branch) {
    const bool always = (word & 0xfc000000) == 0x14000000;
    return {always ? Flow::jumps : Flow::branches, kWordSize, 0, relative->target_from(address)};
  }
  if ((word & 0xfffffc1f) == 0xd61f0000) return {Flow::jumps_by_register};
  // Undefined words, traps, and the other branches by register.
  if (word >> 16U == 0 || word >> 24U == 0xd4 || word >> 25U == 0x6b) return {};
  if (is_plain_store(word)) return {Flow::goes_on, kWordSize};

  // Whatever else writes a register names it in the lowest bits, but for the second of a pair.
  const unsigned first = bits(word, 0, 5);
  const unsigned second = is_pair(word) ? bits(word, 10, 5) : first;
  if (is_pair(word) && first == kFrameRegister) return {Flow::has_frame};
  for (const unsigned written : {first, second}) {
    if (written == kFrameRegister || written == kLinkRegister) return {};
  }
  return {Flow::goes_on, kWordSize};
}

bool call_ends_at(const CodeAt& code, std::uint64_t address) {
  const auto word = word_at(code, address - kWordSize);
  return word && is_call(*word);
}

}  // namespace

const LeafRules kLeafRules{leaf_step, call_ends_at};

}  // namespace kheat::isa::arm64
