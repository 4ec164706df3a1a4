// The registers of x86-64, and one step from a frame to its caller's.
#pragma once

#include "bpf/common/maps.bpf.h"
#include "bpf/unwind/table_format.h"
#include "bpf/unwind/user_stack.h"

#define USER_PAGE_BITS 12
#define USER_CODE_SEGMENT 0x33
#define SYSTEM_CALL_CLONE 56
#define SYSTEM_CALL_CLONE3 435
// mov $15, %rax; syscall: the first eight bytes of a return from a signal handler.
#define SIGRETURN_CODE 0x0f0000000fc0c748ULL
#define RETURN_CODE 0xc3
// push %rbp; mov %rsp, %rbp
#define PROLOGUE_CODE 0xe5894855
#define UCONTEXT_REGISTERS_AT 40
// No frame that is known only by its frame pointer is taken to be larger.
#define LARGEST_GUESSED_FRAME (1 << 20)

struct signal_registers {
  __u64 r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp, rip;
};

// The stack is copied in aligned blocks, which never cross a page and hold several frames each.
#define STACK_BLOCK_BYTES 512
#define NO_STACK_BLOCK 1

struct user_frame {
  __u64 pc;
  __u64 registers[UNWIND_PC];  // by DWARF's numbers
  // Where rbp and rbx are. Few frames need them, so they are read from the stack only on demand.
  // Each is an address, UNWIND_SAME if the value is in `registers`, or UNWIND_LOST.
  __u64 rbp_at, rbx_at;
  // The pc is where the code stopped, not a return address, and every register is known.
  __u64 interrupted;
  __u64 word;
  __u64 block_at;
  union {
    struct pt_regs entry;
    struct signal_registers signal;
  };
  __u64 block[STACK_BLOCK_BYTES / sizeof(__u64)];
};

#define TAKE_REGISTERS(frame, from)                                                     \
  do {                                                                                  \
    __u64* to = (frame)->registers;                                                     \
    to[0] = (from).rax, to[1] = (from).rdx, to[2] = (from).rcx, to[3] = (from).rbx;     \
    to[4] = (from).rsi, to[5] = (from).rdi, to[6] = (from).rbp, to[7] = (from).rsp;     \
    to[8] = (from).r8, to[9] = (from).r9, to[10] = (from).r10, to[11] = (from).r11;     \
    to[12] = (from).r12, to[13] = (from).r13, to[14] = (from).r14, to[15] = (from).r15; \
    (frame)->pc = (from).rip;                                                           \
    (frame)->rbp_at = (frame)->rbx_at = UNWIND_SAME;                                    \
    (frame)->interrupted = 1;                                                           \
  } while (0)

// The kernel saves the user's registers in one place on every entry, this interrupt's included.
static __always_inline bool start_at_user_registers(struct task_struct* task,
                                                    struct user_frame* frame) {
  if (bpf_probe_read_kernel(&frame->entry, sizeof(frame->entry), (void*)bpf_task_pt_regs(task))) {
    return false;
  }
  TAKE_REGISTERS(frame, frame->entry);
  frame->block_at = NO_STACK_BLOCK;
  // `syscall` may be its function's last instruction, so the pc is moved back onto it. A new thread
  // keeps the pc after it, because the rules before it describe the parent's stack.
  const __u64 call = frame->entry.orig_rax;
  const bool is_new =
      (call == SYSTEM_CALL_CLONE || call == SYSTEM_CALL_CLONE3) && !frame->entry.rax;
  if ((__s64)call >= 0 && frame->entry.rcx == frame->pc && !is_new) frame->pc -= 2;
  return true;
}

static __always_inline bool is_native(const struct user_frame* frame) {
  return (__u16)frame->entry.cs == USER_CODE_SEGMENT;
}

static __always_inline bool read_any_word(struct user_frame* frame, __u64 address) {
  return bpf_probe_read_user(&frame->word, sizeof(frame->word), (void*)address) == 0;
}

// Puts a word of the stack into `word`.
static __always_inline bool read_word(struct user_frame* frame, __u64 address) {
  if (address % sizeof(__u64) != 0) return read_any_word(frame, address);
  const __u64 block_at = address - address % STACK_BLOCK_BYTES;
  if (block_at != frame->block_at) {
    frame->block_at = NO_STACK_BLOCK;
    if (bpf_probe_read_user(frame->block, sizeof(frame->block), (void*)block_at)) return false;
    frame->block_at = block_at;
  }
  PIN(address);
  frame->word = frame->block[address % STACK_BLOCK_BYTES / sizeof(__u64)];
  return true;
}

// Guesses a rule from the code at the pc, where no table has one. It knows two cases. Some C
// libraries and runtimes have no unwind entry for their return from a signal. And in a prologue or
// at a `ret`, the frame pointer is the caller's, so following it would skip the caller.
static __always_inline void rule_from_code(struct user_frame* frame, struct unwind_rule* rule) {
  if (!read_any_word(frame, frame->pc)) return;
  const __u64 code = frame->word;
  if (code == SIGRETURN_CODE) {
    rule->kind = UNWIND_SIGNAL;
    return;
  }
  if (rule->kind != UNWIND_NONE || !frame->interrupted) return;
  const bool is_frameless = (__u8)code == RETURN_CODE || (__u32)code == PROLOGUE_CODE;
  const bool has_pushed = (code & 0xffffff) == PROLOGUE_CODE >> 8;
  if (!is_frameless && !has_pushed) return;
  *rule = (struct unwind_rule){.offset = has_pushed ? 16 : 8,
                               .kind = UNWIND_REGISTER,
                               .base = UNWIND_SP,
                               .return_register = UNWIND_PC,
                               .return_address = -8};
}

// Puts a register's value into `word`. Returns 0 if it is not known.
__noinline int load_register(struct user_frame* frame, __u32 number) {
  if (!frame) return 0;
  if (number == UNWIND_FP || number == UNWIND_BASE_POINTER) {
    const __u64 at = number == UNWIND_FP ? frame->rbp_at : frame->rbx_at;
    if (at != UNWIND_SAME) return at != UNWIND_LOST && read_word(frame, at);
  } else if (number != UNWIND_SP && !frame->interrupted) {
    return 0;
  }
  PIN(number);
  frame->word = frame->registers[number % UNWIND_PC];
  return 1;
}

__noinline int step_over_signal(struct user_frame* frame) {
  if (!frame) return USER_STACK_NO_RULE;
  const __u64 saved = frame->registers[UNWIND_SP] + UCONTEXT_REGISTERS_AT;
  if (bpf_probe_read_user(&frame->signal, sizeof(frame->signal), (void*)saved)) {
    return USER_STACK_UNREADABLE;
  }
  TAKE_REGISTERS(frame, frame->signal);
  return WALK_GOES_ON;
}

__noinline int step_by_frame_pointer(struct user_frame* frame) {
  if (!frame || !load_register(frame, UNWIND_FP)) return USER_STACK_NO_RULE;
  const __u64 base = frame->word;
  if (base % 8 != 0 || base - frame->registers[UNWIND_SP] > LARGEST_GUESSED_FRAME ||
      !read_word(frame, base + 8)) {
    return USER_STACK_NO_RULE;
  }
  frame->pc = frame->word;
  frame->registers[UNWIND_SP] = base + 16;
  frame->rbp_at = base;
  frame->rbx_at = UNWIND_LOST;
  frame->interrupted = 0;
  return WALK_GOES_ON;
}

__noinline int step_by_rule(struct user_frame* frame, const struct unwind_rule* rule) {
  if (!frame || !rule) return USER_STACK_NO_RULE;
  frame->word = frame->registers[UNWIND_SP];
  if (rule->base != UNWIND_SP && !load_register(frame, rule->base)) return USER_STACK_NO_RULE;
  const __u64 base = frame->word;
  __u64 cfa = base + rule->offset;
  if (rule->kind == UNWIND_LOAD) {
    if (!read_word(frame, cfa)) return USER_STACK_UNREADABLE;
    cfa = frame->word + rule->addend;
  } else if (rule->kind == UNWIND_PLT && frame->pc % 16 >= rule->addend) {
    cfa += 8;
  }
  if (cfa < frame->registers[UNWIND_SP]) return USER_STACK_NO_RULE;

  if (rule->return_register != UNWIND_PC) {
    if (!load_register(frame, rule->return_register)) return USER_STACK_NO_RULE;
  } else if (!read_word(frame, cfa + rule->return_address)) {
    return USER_STACK_UNREADABLE;
  }
  frame->pc = frame->word;
  if (rule->fp == UNWIND_AT_FP) {
    frame->rbp_at = load_register(frame, UNWIND_FP) ? frame->word : UNWIND_LOST;
  } else if (rule->fp != UNWIND_SAME) {
    frame->rbp_at = rule->fp % 8 == 0 ? cfa + rule->fp : UNWIND_LOST;
  }
  if (rule->base_pointer != UNWIND_SAME) {
    frame->rbx_at = rule->base_pointer % 8 == 0 ? cfa + rule->base_pointer : UNWIND_LOST;
  }
  frame->registers[UNWIND_SP] = cfa;
  frame->interrupted = 0;
  return WALK_GOES_ON;
}
