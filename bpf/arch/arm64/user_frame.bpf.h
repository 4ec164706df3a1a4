// The registers of arm64, and the steps to a caller that no unwind table describes.
#pragma once

#include "bpf/arch/arm64/look_ahead.h"
#include "bpf/arch/arm64/system_call.bpf.h"
#include "bpf/arch/task_stack.bpf.h"
#include "bpf/unwind/frame.bpf.h"

#define SYSTEM_CALL_EXIT 93
#define SYSTEM_CALL_EXIT_GROUP 94
#define SYSTEM_CALL_RT_SIGRETURN 139
#define SYSTEM_CALL_CLONE 220
#define SYSTEM_CALL_EXECVE 221
#define SYSTEM_CALL_EXECVEAT 281
#define SYSTEM_CALL_CLONE3 435
// In the kernel's struct rt_sigframe: where x0 is, and its size unless large vectors extend it.
#define SIGNAL_REGISTERS_AT 312
#define SIGNAL_FRAME_BYTES 4688
// Go keeps a function's frame record this far below its stack pointer.
#define GO_RECORD_BELOW_SP 8

_Static_assert(sizeof(struct user_pt_regs) == UNWIND_SAVED_WORDS * sizeof(__u64), "");

struct rq___walker {
  struct task_struct* curr;
} RELOCATED;

struct cfs_rq___walker {
  struct rq___walker* rq;
} RELOCATED;

struct sched_entity___walker {
  struct cfs_rq___walker* cfs_rq;
} RELOCATED;

struct task_struct___walker {
  struct sched_entity___walker se;
} RELOCATED;

static __always_inline const struct user_pt_regs* saved_registers(const struct user_frame* frame) {
  return (const void*)frame->saved;
}

static __always_inline void take_saved_registers(struct user_frame* frame) {
  __builtin_memcpy(frame->registers, frame->saved, sizeof(frame->registers));  // x0 to x30, and sp
  enter_interrupted_frame(frame, saved_registers(frame)->pc);
}

// False if the task's saved registers and its memory may not belong together. Entry code masks
// even pseudo-NMIs until it has saved the registers. But one can arrive in a context switch, when
// the next task's memory is already in place. The run queue names that task by then.
static __always_inline bool is_user_state_current(const struct bpf_perf_event_data* ctx,
                                                  struct task_struct* task) {
  const struct task_struct___walker* own = (const void*)task;
  if (!bpf_core_field_exists(own->se.cfs_rq)) return true;
  const struct task_struct* running = FIELD(FIELD(FIELD(own, se.cfs_rq), rq), curr);
  return FIELD(running, pid) == FIELD(task, pid);
}

// The kernel saves the user's registers in one place on every entry, this interrupt's included.
static __always_inline bool start_at_user_registers(struct task_struct* task,
                                                    struct user_frame* frame) {
  if (bpf_probe_read_kernel(frame->saved, sizeof(frame->saved), (void*)user_registers_of(task))) {
    return false;
  }
  take_saved_registers(frame);
  return true;
}

static __always_inline bool is_native(const struct user_frame* frame) {
  return !(saved_registers(frame)->pstate & PSTATE_AARCH32);
}

static __always_inline __s32 current_system_call(void) {
  return system_call_number(current_task());
}

static __always_inline bool is_in_exec(const struct user_frame* frame) {
  const __s32 call = current_system_call();
  return call == SYSTEM_CALL_EXECVE || call == SYSTEM_CALL_EXECVEAT;
}

// `svc` may be its function's last instruction, so the pc is moved back onto it. Returns whether
// the pc moved. This also notices a new thread, up to the branch on the result of its `svc`.
static __always_inline bool step_back_onto_system_call(struct user_frame* frame) {
  const __u64* x = frame->registers;
  const bool may_be_new =
      x[0] == 0 && (x[8] == SYSTEM_CALL_CLONE3 || (x[8] == SYSTEM_CALL_CLONE && x[1] != 0));
  // The kernel notes the call only after it has enabled interrupts. That matters for the calls that
  // never return, since another function may start after them.
  const bool is_in_call = current_system_call() != SYSTEM_CALL_NONE ||
                          x[8] == SYSTEM_CALL_RT_SIGRETURN || x[8] == SYSTEM_CALL_EXIT ||
                          x[8] == SYSTEM_CALL_EXIT_GROUP;
  if ((!may_be_new && !is_in_call) || !read_any_word(frame, frame->pc - 8)) return false;
  const bool follows_call = frame->word >> 32 == A64_SVC;
  if (may_be_new && (follows_call || (__u32)frame->word == A64_SVC)) {
    frame->sp_state = SP_ON_NEW_STACK;
  }
  if (!is_in_call || !follows_call) return false;
  frame->pc -= 4;
  return true;
}

static __always_inline bool may_be_return_address(struct user_frame* frame, __u64 address) {
  return address % 4 == 0;
}

CPU_ARRAY(paths, struct look_ahead, 1);

// Returns an enum return_place.
__noinline int look_one_ahead(__u32 place) {
  struct user_frame* frame = frame_at(place);
  struct look_ahead* path = element_at(paths, place, 0);
  if (!frame || !path || !read_word(frame, path->at & ~7ULL)) return RETURN_ELSEWHERE;
  return look_at_instruction(path, frame->word >> (path->at & 4) * 8);
}

// Returns 1 if the frame record holds the address that is in x30. Both ways then lead to one
// caller.
__noinline int is_lr_in_frame_record(__u32 place) {
  struct user_frame* frame = frame_at(place);
  return frame && read_word(frame, frame->registers[UNWIND_FP] + 8) &&
         ((frame->word ^ frame->registers[UNWIND_LR]) & frame->code_address_mask) == 0;
}

// For an interrupted frame. Leaves UNWIND_NONE only where x29 leads to the caller.
__noinline int rule_from_code_ahead(__u32 place) {
  struct user_frame* frame = frame_at(place);
  struct look_ahead* path = element_at(paths, place, 0);
  if (!frame || !path) return 0;
  struct unwind_rule* rule = &frame->rule;
  *path = (struct look_ahead){.at = frame->pc};
  int found = RETURN_UNDECIDED;
  for (int i = 0; i < LOOK_AHEAD_INSTRUCTIONS && found == RETURN_UNDECIDED; i++) {
    found = look_one_ahead(place);
  }
  if (found == RETURN_IN_LR) {
    *rule = (struct unwind_rule){.kind = UNWIND_REGISTER,
                                 .base = UNWIND_SP,
                                 .return_register = UNWIND_LR,
                                 .flags = path->may_have_frame ? UNWIND_CFA_IS_LOWER_BOUND : 0,
                                 .base_pointer = UNWIND_LOST};
  } else if (found != RETURN_IN_FRAME_RECORD && !is_lr_in_frame_record(place)) {
    rule->kind = UNWIND_UNSUPPORTED;
  }
  return 0;
}

// Guesses a rule from the code at the pc, where no table has one. The kernel's return from a signal
// has no unwind entry, and a frame that was interrupted may have no frame record.
static __always_inline void rule_from_code(struct user_frame* frame, bool is_generated) {
  struct unwind_rule* rule = &frame->rule;
  if ((read_any_word(frame, frame->pc) && frame->word == A64_SIGRETURN) ||
      ((__u32)frame->word == A64_SVC && frame->interrupted && read_any_word(frame, frame->pc - 4) &&
       frame->word == A64_SIGRETURN)) {
    rule->kind = UNWIND_SIGNAL;
  } else if (rule->kind == UNWIND_NONE && frame->interrupted) {
    rule_from_code_ahead(frame->place);
  }
}

// The signal's frame lies at the stack pointer. Where that is not known, x29 helps: the kernel
// points it at a copy of the interrupted x29 and x30, just above the frame.
__noinline int step_over_signal(__u32 place) {
  struct user_frame* frame = frame_at(place);
  if (!frame) return USER_STACK_NO_RULE;
  const bool is_guess = frame->sp_state != SP_EXACT;
  if (is_guess && !load_register(place, UNWIND_FP)) return USER_STACK_NO_RULE;
  const __u64 record = frame->word;
  const __u64 start = is_guess ? record - SIGNAL_FRAME_BYTES : frame->registers[UNWIND_SP];
  if (bpf_probe_read_user(frame->saved, sizeof(frame->saved), (void*)start + SIGNAL_REGISTERS_AT)) {
    return USER_STACK_UNREADABLE;
  }
  if (is_guess && !(read_word(frame, record) && frame->word == frame->saved[UNWIND_FP] &&
                    read_word(frame, record + 8) && frame->word == frame->saved[UNWIND_LR])) {
    return USER_STACK_NO_RULE;
  }
  take_saved_registers(frame);
  return WALK_GOES_ON;
}

// A frame record may lie anywhere in its frame, so it does not give the caller's stack pointer.
__noinline int step_by_frame_pointer(__u32 place) {
  struct user_frame* frame = frame_at(place);
  if (!frame) return USER_STACK_NO_RULE;
  return step_by_frame_record(frame, GO_RECORD_BELOW_SP, SP_LOWER_BOUND);
}
