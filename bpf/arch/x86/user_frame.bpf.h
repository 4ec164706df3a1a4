// The registers of x86-64, and the steps to a caller that no unwind table describes.
#pragma once

#include "bpf/arch/task_stack.bpf.h"
#include "bpf/arch/x86/context.bpf.h"
#include "bpf/arch/x86/entry_stack.h"
#include "bpf/arch/x86/generated_code.bpf.h"
#include "bpf/arch/x86/system_call.bpf.h"
#include "bpf/unwind/frame.bpf.h"

#define SYSTEM_CALL_CLONE 56
#define SYSTEM_CALL_EXECVE 59
#define SYSTEM_CALL_EXECVEAT 322
#define SYSTEM_CALL_CLONE3 435
#define SYSCALL_CODE 0x050f
// mov $15, %rax; syscall: the first eight bytes of a return from a signal handler.
#define SIGRETURN_CODE 0x0f0000000fc0c748ULL
#define RETURN_CODE 0xc3
// push %rbp; mov %rsp, %rbp
#define PROLOGUE_CODE 0xe5894855
#define UCONTEXT_REGISTERS_AT 40

struct signal_registers {
  __u64 r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp, rip;
};

_Static_assert(sizeof(struct pt_regs) == UNWIND_SAVED_WORDS * sizeof(__u64), "");

#define TAKE_REGISTERS(frame, from)                                                         \
  do {                                                                                      \
    __u64* to = (frame)->registers;                                                         \
    to[0] = (from)->rax, to[1] = (from)->rdx, to[2] = (from)->rcx, to[3] = (from)->rbx;     \
    to[4] = (from)->rsi, to[5] = (from)->rdi, to[6] = (from)->rbp, to[7] = (from)->rsp;     \
    to[8] = (from)->r8, to[9] = (from)->r9, to[10] = (from)->r10, to[11] = (from)->r11;     \
    to[12] = (from)->r12, to[13] = (from)->r13, to[14] = (from)->r14, to[15] = (from)->r15; \
    enter_interrupted_frame(frame, (from)->rip);                                            \
  } while (0)

static __always_inline const struct pt_regs* entry_registers(const struct user_frame* frame) {
  return (const void*)frame->saved;
}

// False if the task's saved registers and its memory may not belong together. While the kernel
// changes address spaces, it refuses to read user memory by itself.
static __always_inline bool is_user_state_current(const struct bpf_perf_event_data* ctx,
                                                  struct task_struct* task) {
  if (sampled_user_mode(ctx)) return true;
  return entry_has_saved_registers(ctx->regs.rsp, user_registers_of(task));
}

// The kernel saves the user's registers in one place on every entry, this interrupt's included.
static __always_inline bool start_at_user_registers(struct task_struct* task,
                                                    struct user_frame* frame) {
  if (bpf_probe_read_kernel(frame->saved, sizeof(frame->saved), (void*)user_registers_of(task))) {
    return false;
  }
  TAKE_REGISTERS(frame, entry_registers(frame));
  frame->look_ahead_left = LOOK_AHEAD_IN_A_WALK;
  return true;
}

static __always_inline bool is_native(const struct user_frame* frame) {
  return (__u16)entry_registers(frame)->cs == USER_CODE_SEGMENT;
}

static __always_inline bool is_in_exec(const struct user_frame* frame) {
  const __u64 call = entry_registers(frame)->orig_rax;
  return call == SYSTEM_CALL_EXECVE || call == SYSTEM_CALL_EXECVEAT;
}

// `syscall` may be its function's last instruction, so the pc is moved back onto it. A new thread
// keeps the pc after it, because the rules before it describe the parent's stack. Returns whether
// the pc moved.
static __always_inline bool step_back_onto_system_call(struct user_frame* frame) {
  const struct pt_regs* entry = entry_registers(frame);
  const __u64 call = entry->orig_rax;
  const bool is_new = (call == SYSTEM_CALL_CLONE || call == SYSTEM_CALL_CLONE3) && !entry->rax;
  if ((__s64)call < 0 || is_new) return false;
  // Without FRED, `syscall` leaves the address after it in rcx, which saves reading the code.
  if (entry->rcx != frame->pc || is_in_exec(frame)) {
    __u16 code = 0;
    bpf_probe_read_user(&code, sizeof(code), (void*)(frame->pc - sizeof(code)));
    if (code != SYSCALL_CODE) return false;
  }
  frame->pc -= 2;
  return true;
}

static __always_inline bool may_be_return_address(struct user_frame* frame, __u64 address) {
  if (read_any_word(frame, address - 8) && x86_ends_with_call(frame->word)) return true;
  return address % SMALLEST_PAGE == 0 ||
         (read_any_word(frame, address) && frame->word == SIGRETURN_CODE);
}

// Guesses a rule from the code at the pc, where no table has one. Some C libraries and runtimes
// have no unwind entry for their return from a signal. In a prologue or at a `ret`, the frame
// pointer is the caller's, so following it would skip the caller. And generated code may keep no
// frame pointer.
static __always_inline void rule_from_code(struct user_frame* frame, bool is_generated) {
  struct unwind_rule* rule = &frame->rule;
  if (!read_any_word(frame, frame->pc)) return;
  const __u64 code = frame->word;
  if (code == SIGRETURN_CODE) {
    rule->kind = UNWIND_SIGNAL;
    return;
  }
  if (rule->kind != UNWIND_NONE) return;
  const bool is_frameless = (__u8)code == RETURN_CODE || (__u32)code == PROLOGUE_CODE;
  const bool has_pushed = (code & 0xffffff) == PROLOGUE_CODE >> 8;
  if (!frame->interrupted || (!is_frameless && !has_pushed)) {
    if (is_generated) rule_from_code_ahead(frame->place, code);
    return;
  }
  *rule = (struct unwind_rule){.offset = has_pushed ? 16 : 8,
                               .kind = UNWIND_REGISTER,
                               .base = UNWIND_SP,
                               .return_register = UNWIND_PC,
                               .return_address = -8};
}

__noinline int step_over_signal(__u32 place) {
  struct user_frame* frame = frame_at(place);
  if (!frame) return USER_STACK_NO_RULE;
  struct signal_registers* signal = (void*)frame->saved;
  const __u64 saved_at = frame->registers[UNWIND_SP] + UCONTEXT_REGISTERS_AT;
  if (bpf_probe_read_user(signal, sizeof(*signal), (void*)saved_at)) return USER_STACK_UNREADABLE;
  TAKE_REGISTERS(frame, signal);
  return WALK_GOES_ON;
}

__noinline int step_by_frame_pointer(__u32 place) {
  struct user_frame* frame = frame_at(place);
  return frame ? step_by_frame_record(frame, 0, SP_EXACT) : USER_STACK_NO_RULE;
}
