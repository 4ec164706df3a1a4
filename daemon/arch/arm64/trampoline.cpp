#include "daemon/arch/arch.h"
#include "daemon/isa/arm64/instruction.h"

namespace kheat::arch {

// Code is packed in units of 64 bytes, and no trampoline fits in one.
constexpr std::uint32_t kShortestTrampoline = 128;

// A trampoline has one epilogue. It also calls the traced function with a `ret`, so the end is the
// first `ret` after its frame record is popped.
std::optional<std::uint32_t> trampoline_length(std::string_view code) {
  constexpr std::uint32_t kPopFrameRecord = 0xa8c17bfd;  // ldp x29, x30, [sp], #16
  constexpr std::uint32_t kUnusedMemory = 0xd4202000;    // brk #0x100

  bool popped = false;
  std::uint32_t length = 0;
  for (const std::uint32_t word : isa::arm64::words_of(code)) {
    if (word == kUnusedMemory || word == 0) break;
    length += sizeof word;
    popped |= word == kPopFrameRecord;
    if (popped && isa::arm64::is_return(word)) return length;
  }
  return std::nullopt;
}

}  // namespace kheat::arch
