// One frame of a user stack, and the step to its caller's by a rule of an unwind table.
#pragma once

#include "bpf/common/places.bpf.h"
#include "bpf/unwind/table_format.h"
#include "bpf/unwind/user_stack.h"

// No frame that is known only by its frame pointer is taken to be larger.
#define LARGEST_GUESSED_FRAME (1 << 20)

#define SMALLEST_PAGE 4096

// Memory is copied in aligned blocks, which never cross a page and hold several frames each.
#define STACK_BLOCK_BYTES 512
#define NO_STACK_BLOCK 1

enum stack_pointer_state {
  SP_EXACT,
  SP_LOWER_BOUND,   // a frame pointer led here, and does not tell where its frame ends
  SP_ON_NEW_STACK,  // a new thread is still in its parent's code, whose rules are of another stack
};

struct user_frame {
  __u64 place;  // its own
  struct unwind_rule rule;
  __u64 pc;
  __u64 registers[UNWIND_PC];  // by DWARF's numbers
  // Where these two registers are. Few frames need them, so they are read from the stack only on
  // demand. Each is an address, UNWIND_SAME if the value is in `registers`, or UNWIND_LOST.
  __u64 fp_at, base_pointer_at;
  // The pc is where the code stopped, not a return address, and every register is known.
  __u32 interrupted;
  __u32 sp_state;           // enum stack_pointer_state
  __u64 code_address_mask;  // see struct user_walk_settings
  // In Go: the g whose stack the walk is on, and where a callback left the system stack, or 0.
  __u64 goroutine, system_sp;
  __s64 look_ahead_left;  // how many more instructions this walk may decode
  __u64 word;
  __u64 block_at;
  __u64 saved[UNWIND_SAVED_WORDS];  // registers as the kernel lays them out
  __u64 block[STACK_BLOCK_BYTES / sizeof(__u64)] __attribute__((aligned(64)));
};

CPU_ARRAY(frames, struct user_frame, 1);

static __always_inline struct user_frame* frame_at(__u32 place) {
  return element_at(frames, place, 0);
}

// To be called once `registers` holds all that the kernel saved.
static __always_inline void enter_interrupted_frame(struct user_frame* frame, __u64 pc) {
  frame->pc = pc;
  frame->fp_at = frame->base_pointer_at = UNWIND_SAME;
  frame->interrupted = 1;
  frame->sp_state = SP_EXACT;
  frame->goroutine = frame->registers[UNWIND_GOROUTINE];
  frame->system_sp = 0;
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

// Puts a register's value into `word`. Returns 0 if it is not known.
__noinline int load_register(__u32 place, __u32 number) {
  struct user_frame* frame = frame_at(place);
  if (!frame) return 0;
  if (number == UNWIND_FP || number == UNWIND_BASE_POINTER) {
    const __u64 at = number == UNWIND_FP ? frame->fp_at : frame->base_pointer_at;
    if (at != UNWIND_SAME) return at != UNWIND_LOST && read_word(frame, at);
  } else if (number != UNWIND_SP && !frame->interrupted) {
    return 0;
  }
  PIN(number);
  frame->word = frame->registers[number % UNWIND_PC];
  return 1;
}

// The same for the frame pointer, without a call.
static __always_inline bool load_frame_pointer(struct user_frame* frame) {
  if (frame->fp_at != UNWIND_SAME) {
    return frame->fp_at != UNWIND_LOST && read_word(frame, frame->fp_at);
  }
  frame->word = frame->registers[UNWIND_FP];
  return true;
}

// Puts the value of the rule's base register into `word`. Returns false if it is not known.
static __always_inline bool load_base(struct user_frame* frame, const struct unwind_rule* rule) {
  if (frame->sp_state == SP_ON_NEW_STACK) return false;
  if (rule->base == UNWIND_FP) return load_frame_pointer(frame);
  if (rule->base != UNWIND_SP) return load_register(frame->place, rule->base);
  frame->word = frame->registers[UNWIND_SP];
  if (frame->sp_state == SP_EXACT) return true;
  if (!(rule->flags & UNWIND_HAS_FRAME_RECORD) || !load_register(frame->place, UNWIND_FP)) {
    return false;
  }
  frame->word -= (__s64)rule->fp + rule->offset;
  return frame->word - frame->registers[UNWIND_SP] <= LARGEST_GUESSED_FRAME;
}

// Each architecture defines this: whether a call, a signal or a return probe can have left this
// return address.
static __always_inline bool may_be_return_address(struct user_frame* frame, __u64 address);

__noinline int step_by_rule(__u32 place) {
  struct user_frame* frame = frame_at(place);
  if (!frame || !load_base(frame, &frame->rule)) return USER_STACK_NO_RULE;
  const struct unwind_rule* rule = &frame->rule;
  const __u64 base = frame->word;
  __u64 cfa = base + rule->offset;
  if (rule->kind == UNWIND_LOAD) {
    if (!read_word(frame, cfa)) return USER_STACK_UNREADABLE;
    cfa = frame->word + rule->addend;
  } else if (rule->kind == UNWIND_PLT && frame->pc % 16 >= rule->addend) {
    cfa += 8;
  }
  if (cfa < frame->registers[UNWIND_SP]) return USER_STACK_NO_RULE;

  const __u64 origin = rule->flags & UNWIND_SLOTS_NEAR_BASE ? base + UNWIND_NEAR_BASE_ORIGIN : cfa;
  if (rule->return_register != UNWIND_PC) {
    if (!load_register(frame->place, rule->return_register)) return USER_STACK_NO_RULE;
  } else if (!read_word(frame, origin + rule->return_address)) {
    return USER_STACK_UNREADABLE;
  }
  const __u64 pc = frame->word & frame->code_address_mask;
  if (rule->flags & UNWIND_IS_TRACED && !may_be_return_address(frame, pc)) {
    return USER_STACK_NO_RULE;
  }
  frame->pc = pc;
  if (rule->fp == UNWIND_AT_FP) {
    frame->fp_at = load_register(frame->place, UNWIND_FP) ? frame->word : UNWIND_LOST;
  } else if (rule->fp != UNWIND_SAME) {
    frame->fp_at = rule->fp % 8 == 0 ? origin + rule->fp : UNWIND_LOST;
  }
  if (rule->base_pointer != UNWIND_SAME) {
    frame->base_pointer_at =
        rule->base_pointer % 8 == 0 ? origin + rule->base_pointer : UNWIND_LOST;
  }
  frame->registers[UNWIND_SP] = cfa;
  frame->sp_state = rule->flags & UNWIND_CFA_IS_LOWER_BOUND ? SP_LOWER_BOUND : SP_EXACT;
  frame->interrupted = 0;
  return WALK_GOES_ON;
}

// Follows a record of two words: the caller's frame pointer and the return address. The record may
// lie `below_sp` bytes under the stack pointer. `above` is what the address after it is to the
// caller.
static __always_inline int step_to_frame_record(struct user_frame* frame, __u64 record,
                                                __u64 below_sp, enum stack_pointer_state above) {
  if (record % 8 != 0 || record + below_sp - frame->registers[UNWIND_SP] > LARGEST_GUESSED_FRAME ||
      !read_word(frame, record + 8)) {
    return USER_STACK_NO_RULE;
  }
  frame->pc = frame->word & frame->code_address_mask;
  frame->registers[UNWIND_SP] = record + 16;
  frame->sp_state = above;
  frame->fp_at = record;
  frame->base_pointer_at = UNWIND_LOST;
  frame->interrupted = 0;
  return WALK_GOES_ON;
}

// The same, for the record that the frame pointer points at.
static __always_inline int step_by_frame_record(struct user_frame* frame, __u64 below_sp,
                                                enum stack_pointer_state above) {
  if (frame->sp_state == SP_ON_NEW_STACK || !load_register(frame->place, UNWIND_FP)) {
    return USER_STACK_NO_RULE;
  }
  return step_to_frame_record(frame, frame->word, below_sp, above);
}
