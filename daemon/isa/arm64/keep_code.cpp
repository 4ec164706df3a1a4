#include <elf.h>

#include <algorithm>
#include <boost/endian/conversion.hpp>
#include <map>
#include <utility>
#include <vector>

#include "daemon/isa/arm64/instruction.h"
#include "daemon/isa/isa.h"

// No A64 instruction holds a whole address. It is a distance, or is built by several instructions,
// or lies among them as data. Each word that holds a part gets a reference, at the word's start.
namespace kheat::isa::arm64 {
namespace {

constexpr std::uint32_t kWholeWord = 0xffffffff;
// How far apart the instructions that build one address are looked for.
constexpr std::size_t kLookAhead = 8;

// Bits 56 to 59 may hold a memory tag. The top 4 GiB hold nothing whose place is secret, and
// negative numbers are common.
bool could_be_kernel_address(std::uint64_t value) {
  const std::uint64_t untagged = value | std::uint64_t{0xf} << 56U;
  return untagged >= 0xfff0000000000000 && untagged < 0xffffffff00000000;
}

bool is_large(std::uint64_t value, bool is_64_bits) {
  const auto number =
      is_64_bits ? static_cast<std::int64_t>(value) : static_cast<std::int32_t>(value);
  return number < -0x10000 || number > 0xffff;
}

class Blanker {
 public:
  Blanker(std::string_view bytes, std::uint64_t address, Blanking blanking, const NameAt& name_at)
      : words_(words_of(bytes)), address_(address), blanking_(blanking), name_at_(name_at) {}

  code::KeptCode keep() {
    if (blanking_ != Blanking::branches) blank_data();
    for (std::size_t i = 0; i < words_.size(); ++i) {
      if (blanks_.contains(i)) continue;
      if (const auto relative = as_relative(words_[i])) {
        blank_relative(i, *relative);
      } else if (const auto move = as_wide_move(words_[i]);
                 move && blanking_ != Blanking::branches) {
        blank_moves(i, *move);
      }
    }
    return result();
  }

 private:
  struct Blank {
    std::uint32_t field = 0;
    std::string name;
  };

  std::uint64_t address_of(std::size_t index) const { return address_ + index * kWordSize; }
  bool is_inside(std::uint64_t target) const {
    return target - address_ < words_.size() * kWordSize;
  }

  // Data is what the function loads from itself, and whatever looks like a pointer. ftrace keeps a
  // pointer just before each function, and so at the end of the one before.
  void blank_data() {
    for (std::size_t i = 0; i < words_.size(); ++i) {
      // No instruction starts with 0xff. Those that look like a tagged pointer end no function.
      const bool is_upper_half =
          bits(words_[i], 20, 12) == 0xfff ||
          (i + 1 == words_.size() && could_be_kernel_address(std::uint64_t{words_[i]} << 32U));
      if (is_upper_half) {
        blanks_[i] = {kWholeWord};
        if (i > 0) blanks_[i - 1] = {kWholeWord};
      }
    }
    for (std::size_t i = 0; i < words_.size(); ++i) {
      const auto load = blanks_.contains(i) ? std::nullopt : as_relative(words_[i]);
      for (std::uint32_t byte = 0; load && byte < load->loaded; byte += kWordSize) {
        const std::uint64_t target = load->target_from(address_of(i)) + byte;
        if (is_inside(target)) blanks_[(target - address_) / kWordSize] = {kWholeWord};
      }
    }
    while (!words_.empty() && blanks_.erase(words_.size() - 1) > 0) words_.pop_back();
  }

  // The next instruction that may use the register.
  std::optional<std::size_t> next_use(std::size_t index, unsigned number) const {
    const std::size_t end = std::min(words_.size(), index + 1 + kLookAhead);
    for (std::size_t i = index + 1; i < end; ++i) {
      if (!may_touch(words_[i], number)) continue;
      return blanks_.contains(i) ? std::nullopt : std::optional(i);
    }
    return std::nullopt;
  }

  void blank_relative(std::size_t index, const Relative& relative) {
    const std::uint64_t target = relative.target_from(address_of(index));
    if (relative.kind == Relative::Kind::page) {
      blank_page(index, relative.field, target);
    } else if (!is_inside(target)) {
      const bool is_data = relative.kind == Relative::Kind::literal;
      blanks_[index] = {relative.field, is_data ? name_of_data(target) : name_at_(target)};
    }
  }

  // A load or a store may supply the rest of the address in place of an add. Its offset stays: a
  // place within a page is the same wherever the kernel lies.
  void blank_page(std::size_t index, std::uint32_t field, std::uint64_t page) {
    const unsigned number = bits(words_[index], 0, 5);
    const auto use = next_use(index, number);
    const auto add = use ? as_add_offset(words_[*use]) : std::nullopt;
    if (!add || add->source != number) {
      blanks_[index] = {field, name_of_data(page)};
      return;
    }
    const std::string name = name_at_(page + add->offset);
    blanks_[index] = {field, name};
    blanks_[*use] = {AddOffset::kField, name};
  }

  // Only user code has names for places that are not code.
  std::string name_of_data(std::uint64_t address) const {
    return blanking_ == Blanking::branches ? name_at_(address) : std::string();
  }

  void blank_moves(std::size_t index, const WideMove& first) {
    if (first.kind == WideMove::Kind::keeping && blanking_ != Blanking::constants) return;
    std::vector<std::size_t> parts{index};
    std::uint64_t value = first.applied_to(0);
    bool is_address = could_be_kernel_address(value);
    while (const auto use = next_use(parts.back(), first.destination)) {
      const auto move = as_wide_move(words_[*use]);
      if (!move || move->kind != WideMove::Kind::keeping) break;
      parts.push_back(*use);
      value = move->applied_to(value);
      is_address |= could_be_kernel_address(value);
    }
    if (!is_address && !(blanking_ == Blanking::constants && is_large(value, first.is_64_bits))) {
      return;
    }
    const std::string name = name_at_(value);
    for (const std::size_t part : parts) blanks_[part] = {WideMove::kField, name};
  }

  code::KeptCode result() {
    code::KeptCode kept{.architecture = std::string(kArm64.name)};
    for (auto& [index, blank] : blanks_) {
      words_[index] &= ~blank.field;
      kept.references.push_back(
          {static_cast<std::uint32_t>(index * kWordSize), std::move(blank.name)});
    }
    kept.bytes.resize(words_.size() * kWordSize);
    auto* bytes = reinterpret_cast<unsigned char*>(kept.bytes.data());
    for (std::size_t i = 0; i < words_.size(); ++i) {
      boost::endian::store_little_u32(bytes + i * kWordSize, words_[i]);
    }
    return kept;
  }

  std::vector<std::uint32_t> words_;
  std::map<std::size_t, Blank> blanks_;  // by word
  std::uint64_t address_;
  Blanking blanking_;
  const NameAt& name_at_;
};

// NOLINTNEXTLINE(performance-unnecessary-value-param): as InstructionSet declares it
code::KeptCode keep_code(std::string bytes, std::uint64_t address, Blanking blanking,
                         const NameAt& name_at) {
  return Blanker(bytes, address, blanking, name_at).keep();
}

// An entry of a module's PLT: `adrp x16`, `add x16, x16` and `br x16`.
std::optional<std::uint64_t> target_of_stub(std::string_view bytes, std::uint64_t address) {
  const std::vector<std::uint32_t> words = words_of(bytes);
  if (words.size() < 3 || (words[0] & 0x9f00001f) != 0x90000010 ||
      (words[1] & ~AddOffset::kField) != 0x91000210 || words[2] != 0xd61f0200) {
    return std::nullopt;
  }
  return as_relative(words[0])->target_from(address) + as_add_offset(words[1])->offset;
}

}  // namespace
}  // namespace kheat::isa::arm64

namespace kheat::isa {

constexpr InstructionSet kArm64{.name = "aarch64",
                                .elf_machine = EM_AARCH64,
                                .keep_code = arm64::keep_code,
                                .stub_size = std::size_t{3} * arm64::kWordSize,
                                .target_of_stub = arm64::target_of_stub};

}  // namespace kheat::isa
