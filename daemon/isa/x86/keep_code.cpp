#include <elf.h>

#include <algorithm>
#include <string_view>

#include "daemon/isa/isa.h"
#include "daemon/isa/x86/instruction.h"

namespace kheat::isa::x86 {
namespace {

// With five levels of page tables, kernel memory starts here. The top 16 MiB hold nothing whose
// place is secret, and small negative numbers are common.
constexpr std::uint64_t kLowestKernelAddress = 0xff00000000000000;
constexpr std::uint64_t kHighestKernelAddress = 0xffffffffff000000;

constexpr char kLoadEffectiveAddress = '\x8d';

bool could_be_kernel_address(const Field& field) {
  const auto value = static_cast<std::uint64_t>(field.value);
  return field.size >= 4 && value > kLowestKernelAddress && value < kHighestKernelAddress &&
         field.value != INT32_MIN;
}

class Blanker {
 public:
  Blanker(code::KeptCode& kept, std::uint64_t address, Blanking blanking, const NameAt& name_at)
      : code_(kept), address_(address), blanking_(blanking), name_at_(name_at) {}

  void blank_instruction(std::size_t start, const InstructionLayout& layout) {
    const std::uint64_t next = address_ + start + layout.size;
    const Field& displacement = layout.displacement;
    const Field& immediate = layout.immediate;
    if (layout.branch) {
      const std::uint64_t target = next + static_cast<std::uint64_t>(immediate.value);
      if (target - address_ >= code_.bytes.size()) blank(start, immediate, target);
      return;
    }
    if (blanking_ == Blanking::branches) return;
    // A relative displacement can reveal the code's own address: a per-CPU variable's address is a
    // small number that is easy to guess.
    if (layout.rip_relative) {
      const bool reads = code_.bytes[start + displacement.at - 2] != kLoadEffectiveAddress;
      // Bytes that the function reads from itself are data, so the code is cut before them. An
      // ftrace trampoline ends in an address.
      if (reads && displacement.value >= 0) {
        code_.bytes.resize(std::min(code_.bytes.size(), start + layout.size + displacement.value));
      }
      blank(start, displacement, next + static_cast<std::uint64_t>(displacement.value));
    } else if (could_be_kernel_address(displacement)) {
      blank(start, displacement, static_cast<std::uint64_t>(displacement.value));
    }
    if ((layout.wide && could_be_kernel_address(immediate)) ||
        (blanking_ == Blanking::constants && immediate.size >= 4)) {
      blank(start, immediate, static_cast<std::uint64_t>(immediate.value));
    }
  }

 private:
  void blank(std::size_t start, const Field& field, std::uint64_t target) {
    code_.bytes.replace(start + field.at, field.size, field.size, '\0');
    code_.references.push_back({static_cast<std::uint32_t>(start + field.at), name_at_(target)});
  }

  code::KeptCode& code_;
  std::uint64_t address_;
  Blanking blanking_;
  const NameAt& name_at_;
};

code::KeptCode keep_code(std::string bytes, std::uint64_t address, Blanking blanking,
                         const NameAt& name_at) {
  code::KeptCode kept{.bytes = std::move(bytes), .architecture = std::string(kX86.name)};
  Blanker blanker(kept, address, blanking, name_at);
  std::size_t at = 0;
  while (const auto layout = lay_out_instruction(std::string_view(kept.bytes).substr(at))) {
    blanker.blank_instruction(at, *layout);
    at += layout->size;
  }
  kept.bytes.resize(at);
  return kept;
}

}  // namespace
}  // namespace kheat::isa::x86

namespace kheat::isa {

constexpr InstructionSet kX86{
    .name = "x86_64", .elf_machine = EM_X86_64, .keep_code = x86::keep_code};

}  // namespace kheat::isa
