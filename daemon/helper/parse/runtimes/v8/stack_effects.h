#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace kheat::user::v8 {

// The x86-64 instructions by which V8's builtins change the stack or the flow of control.
enum class Effect : std::uint8_t {
  none,
  push,         // `operand`, or kNoRegister
  pop,          // the same
  push_slot,    // the word `amount` bytes above the stack pointer
  load_slot,    // that word, into `operand`
  grow,         // by `amount` bytes, which may be negative
  resize,       // the stack pointer changes by an amount that is not known
  copy_sp,      // into `operand`
  store_slot,   // `operand`, in that word
  set_frame,    // mov %rsp, %rbp. The prologue goes on to take `amount` bytes.
  empty_frame,  // mov %rbp, %rsp
  leave,
  restore_fp,  // mov (%rbp), %rbp
  load_fp,     // from anywhere else
  call,
  branch,  // to the offset `amount`, or on
  jump,    // to the offset `amount`
  switch_jump,
  stop,  // a return, a trap or a jump through a register
};

// Registers have the numbers that instructions use.
constexpr std::uint8_t kRsp = 4;
constexpr std::uint8_t kRbp = 5;
constexpr std::uint8_t kNoRegister = 16;

struct StackEffect {
  std::uint32_t offset = 0;  // of the instruction
  Effect effect = Effect::none;
  std::uint8_t operand = kNoRegister;
  std::int64_t amount = 0;
};

// One for each instruction, up to the first that is none.
std::vector<StackEffect> stack_effects_of(std::string_view code);

}  // namespace kheat::user::v8
