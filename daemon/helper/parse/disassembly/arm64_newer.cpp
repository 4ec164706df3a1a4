#include <fmt/format.h>

#include <array>
#include <utility>

#include "daemon/helper/parse/disassembly/listers.h"
#include "daemon/isa/arm64/instruction.h"

namespace kheat::code {
namespace {

using isa::arm64::bits;

constexpr unsigned kZeroOrStack = 31;

struct FixedWord {
  std::uint32_t word;
  std::string_view mnemonic;
  std::string_view operands = {};
};

constexpr auto kFixedWords = std::to_array<FixedWord>({
    {0xd50320ff, "xpaclri"},        {0xd503211f, "pacia1716"}, {0xd503215f, "pacib1716"},
    {0xd503219f, "autia1716"},      {0xd50321df, "autib1716"}, {0xd503221f, "esb"},
    {0xd503229f, "csdb"},           {0xd50322df, "clrbhb"},    {0xd503231f, "paciaz"},
    {0xd503233f, "paciasp"},        {0xd503235f, "pacibz"},    {0xd503237f, "pacibsp"},
    {0xd503239f, "autiaz"},         {0xd50323bf, "autiasp"},   {0xd50323df, "autibz"},
    {0xd50323ff, "autibsp"},        {0xd503241f, "bti"},       {0xd503245f, "bti", "c"},
    {0xd503249f, "bti", "j"},       {0xd50324df, "bti", "jc"}, {0xd50330ff, "sb"},
    {0xd65f0bff, "retaa"},          {0xd65f0fff, "retab"},     {0xd500409f, "msr", "pan, #0"},
    {0xd500419f, "msr", "pan, #1"},
});

std::string data_register(unsigned number, bool is_64_bits) {
  const char width = is_64_bits ? 'x' : 'w';
  return number == kZeroOrStack ? fmt::format("{}zr", width) : fmt::format("{}{}", width, number);
}

// What the atomic instructions have in common.
struct Atomic {
  explicit Atomic(std::uint32_t word)
      : size(bits(word, 30, 2)),
        source(bits(word, 16, 5)),
        base(bits(word, 5, 5)),
        target(bits(word, 0, 5)) {}

  std::string mnemonic(std::string_view stem, bool acquires, bool releases) const {
    constexpr std::array<std::string_view, 4> kSizes{"b", "h", "", ""};
    return fmt::format("{}{}{}{}", stem, acquires ? "a" : "", releases ? "l" : "", kSizes[size]);
  }
  std::string memory() const { return base == kZeroOrStack ? "[sp]" : fmt::format("[x{}]", base); }
  std::string with_memory(unsigned number) const {
    return fmt::format("{}, {}", data_register(number, size == 3), memory());
  }
  std::string all_operands() const {
    return fmt::format("{}, {}", data_register(source, size == 3), with_memory(target));
  }

  unsigned size;  // log2 of the bytes
  unsigned source;
  unsigned base;
  unsigned target;
};

std::optional<InstructionText> decode_atomic_operation(std::uint32_t word) {
  constexpr std::array<std::string_view, 8> kOperations{"add",  "clr",  "eor",  "set",
                                                        "smax", "smin", "umax", "umin"};
  constexpr unsigned kSwap = 8;
  constexpr unsigned kLoadAcquire = 12;
  const Atomic atomic(word);
  const bool acquires = bits(word, 23, 1) != 0;
  const bool releases = bits(word, 22, 1) != 0;
  const unsigned operation = bits(word, 12, 4);
  if (operation == kSwap) {
    return {{atomic.mnemonic("swp", acquires, releases), atomic.all_operands()}};
  }
  if (operation == kLoadAcquire && acquires && !releases && atomic.source == kZeroOrStack) {
    return {{atomic.mnemonic("ldapr", false, false), atomic.with_memory(atomic.target)}};
  }
  if (operation >= kOperations.size()) return std::nullopt;
  const bool only_stores = !acquires && atomic.target == kZeroOrStack;
  const std::string stem = fmt::format("{}{}", only_stores ? "st" : "ld", kOperations[operation]);
  return {{atomic.mnemonic(stem, acquires, releases),
           only_stores ? atomic.with_memory(atomic.source) : atomic.all_operands()}};
}

std::optional<InstructionText> decode_compare_and_swap(std::uint32_t word) {
  Atomic atomic(word);
  const bool acquires = bits(word, 22, 1) != 0;
  const bool releases = bits(word, 15, 1) != 0;
  if (bits(word, 23, 1) != 0) {
    return {{atomic.mnemonic("cas", acquires, releases), atomic.all_operands()}};
  }
  if (atomic.size > 1 || atomic.source % 2 != 0 || atomic.target % 2 != 0) return std::nullopt;
  atomic.size += 2;  // a pair is of words or of double words
  const auto pair = [&](unsigned first) {
    return data_register(first, atomic.size == 3) + ", " +
           data_register(first + 1, atomic.size == 3);
  };
  return {{atomic.mnemonic("casp", acquires, releases),
           fmt::format("{}, {}, {}", pair(atomic.source), pair(atomic.target), atomic.memory())}};
}

}  // namespace

std::optional<InstructionText> decode_newer_arm64(std::uint32_t word) {
  if ((word & 0x3f200c00) == 0x38200000) return decode_atomic_operation(word);
  if ((word & 0x3f207c00) == 0x08207c00) return decode_compare_and_swap(word);
  for (const FixedWord& fixed : kFixedWords) {
    if (fixed.word == word) return {{std::string(fixed.mnemonic), std::string(fixed.operands)}};
  }
  return std::nullopt;
}

}  // namespace kheat::code
