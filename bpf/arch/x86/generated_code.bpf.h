// Gives a frame of generated code its unwind rule, by reading the code ahead: see look_ahead.h.
#pragma once

#include "bpf/arch/x86/look_ahead.h"
#include "bpf/unwind/frame.bpf.h"

#define CODE_WINDOW_BYTES 128
#define REMEMBERED_RETURNS 256
#define REMEMBERED_PROCESSES 16
// A deep stack of new code is not read all at once. Later walks go on where this one stopped.
#define LOOK_AHEAD_IN_A_WALK 256
// Other code can come to an address and start with the same bytes, so what is remembered lapses
// after 2^12 jiffies.
#define RETURN_LIFETIME_BITS 12

struct remembered_return {
  __u64 key;
  __s32 offset;  // of the CFA from the stack pointer
  __s16 fp;
  __u8 place;  // enum return_place
  __u8 flags;
};

struct code_reader {
  struct look_ahead path;
  struct x86_effect effect;
  __u64 window_at;
  __u8 window[CODE_WINDOW_BYTES + X86_READ_AHEAD];
  struct x86_instruction instruction;
  // Processes in which the last function that could be told kept no frame pointer.
  __u32 frameless[REMEMBERED_PROCESSES];
  struct remembered_return returns[REMEMBERED_RETURNS];
};

CPU_ARRAY(readers, struct code_reader, 1);

static __always_inline const __u8* code_ahead(const struct code_reader* reader) {
  __u64 into = reader->path.now.at - reader->window_at;
  PIN(into);
  return &reader->window[into % CODE_WINDOW_BYTES];
}

// Code that cannot be read is zeros, which end the path.
__noinline int read_opcode_ahead(__u32 place) {
  struct code_reader* reader = element_at(readers, place, 0);
  if (!reader) return 0;
  const __u64 at = reader->path.now.at;
  if (at - reader->window_at >= CODE_WINDOW_BYTES) {
    // The window is aligned, so only the bytes after it can be in another page.
    reader->window_at = at - at % CODE_WINDOW_BYTES;
    if (bpf_probe_read_user(reader->window, sizeof(reader->window), (void*)reader->window_at)) {
      bpf_probe_read_user(reader->window, CODE_WINDOW_BYTES, (void*)reader->window_at);
    }
  }
  reader->instruction = (struct x86_instruction){};
  x86_read_opcode(code_ahead(reader), &reader->instruction);
  return 0;
}

__noinline int read_operands_ahead(__u32 place) {
  struct code_reader* reader = element_at(readers, place, 0);
  if (reader) x86_read_operands(code_ahead(reader), &reader->instruction);
  return 0;
}

__noinline int registers_written_ahead(__u32 place) {
  const struct code_reader* reader = element_at(readers, place, 0);
  return reader ? (int)x86_written_registers(&reader->instruction) : 0;
}

__noinline int find_effect_ahead(__u32 place, __u32 written) {
  struct code_reader* reader = element_at(readers, place, 0);
  if (reader) x86_find_effect(code_ahead(reader), &reader->instruction, written, &reader->effect);
  return 0;
}

// Returns an enum return_place.
__noinline int look_one_ahead(__u32 place) {
  struct code_reader* reader = element_at(readers, place, 0);
  if (!reader) return RETURN_ELSEWHERE;
  return look_at_instruction(&reader->path, reader->instruction.size, &reader->effect);
}

static __always_inline void find_return(struct user_frame* frame, struct code_reader* reader,
                                        struct remembered_return* found) {
  const __u32 place = frame->place;
  const __u64 fp = load_register(place, UNWIND_FP) ? frame->word : 0;
  start_path(&reader->path, frame->pc, fp - frame->registers[UNWIND_SP], !frame->interrupted);
  reader->window_at = frame->pc + 1;
  int where = RETURN_UNDECIDED;
  for (int i = 0; i < LOOK_AHEAD_INSTRUCTIONS && where == RETURN_UNDECIDED; i++) {
    frame->look_ahead_left--;
    read_opcode_ahead(place);
    read_operands_ahead(place);
    find_effect_ahead(place, registers_written_ahead(place));
    where = look_one_ahead(place);
  }
  const struct path_point* end = &reader->path.now;
  found->place = where == RETURN_UNDECIDED && end->fp != FP_UNTOUCHED ? RETURN_ELSEWHERE : where;
  found->offset = end->sp + 8;
  found->flags = reader->path.has_called ? UNWIND_IS_TRACED : 0;
  const __s32 slot = end->fp_offset - found->offset;
  found->fp = end->fp == FP_UNTOUCHED ? UNWIND_SAME : UNWIND_LOST;
  if (end->fp == FP_LOADED && slot < -8 && slot == (__s16)slot) found->fp = (__s16)slot;
}

// `code` is the eight bytes at the pc. Leaves UNWIND_NONE where the frame pointer is to be
// followed.
__noinline int rule_from_code_ahead(__u32 place, __u64 code) {
  struct user_frame* frame = frame_at(place);
  struct code_reader* reader = element_at(readers, place, 0);
  if (!frame || !reader) return 0;
  const __u32 pid = bpf_get_current_pid_tgid() >> 32;
  const __u64 scope = (bpf_jiffies64() >> RETURN_LIFETIME_BITS) << 33 | frame->interrupted;
  __u64 key = mix(mix(mix(scope, (__u64)pid << 1), frame->pc), code);
  PIN(key);
  struct remembered_return* known = &reader->returns[(key >> 32) % REMEMBERED_RETURNS];
  if (known->key != key && frame->look_ahead_left > 0) {
    known->key = key;
    find_return(frame, reader, known);
  }
  const int where = known->key == key ? known->place : RETURN_UNDECIDED;
  __u32* frameless = &reader->frameless[pid % REMEMBERED_PROCESSES];
  if (where == RETURN_ON_STACK) {
    frame->rule = (struct unwind_rule){.offset = known->offset,
                                       .kind = UNWIND_REGISTER,
                                       .base = UNWIND_SP,
                                       .return_register = UNWIND_PC,
                                       .flags = known->flags,
                                       .return_address = -8,
                                       .fp = known->fp,
                                       .base_pointer = UNWIND_LOST};
    // Every compiler has leaves and prologues without a frame.
    if (known->flags || known->fp != UNWIND_SAME) *frameless = pid;
  } else if (where == RETURN_IN_FRAME_RECORD) {
    if (*frameless == pid) *frameless = 0;
  } else if (where == RETURN_ELSEWHERE || (where == RETURN_UNDECIDED && *frameless == pid)) {
    frame->rule.kind = UNWIND_UNSUPPORTED;
  }
  return 0;
}
