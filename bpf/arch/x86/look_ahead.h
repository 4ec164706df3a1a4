// Finds where the return address is in generated x86-64 code.
//
// Some compilers keep a frame pointer. Others leave rbp as an outer function set it, and following
// it then skips callers. The registers cannot tell these cases apart, but the way in which the code
// goes on to return can.
#pragma once

#include "bpf/arch/x86/frame_code.h"

#define LOOK_AHEAD_INSTRUCTIONS 128
#define LOOK_AHEAD_EXITS 4
#define NOT_SAVED 1

enum return_place {
  RETURN_UNDECIDED,
  RETURN_ON_STACK,  // at `now.sp`
  RETURN_IN_FRAME_RECORD,
  RETURN_UNSEEN,     // the path ends, and nothing on it speaks against the frame pointer
  RETURN_ELSEWHERE,  // rbp is not this function's, and the path cannot be followed
};

enum path_fp {
  FP_UNTOUCHED,
  FP_LOADED,    // from `fp_offset`
  FP_ON_STACK,  // it points at `fp_offset`
  FP_LOST,
};

// Offsets count from the stack pointer at the start of the path.
struct path_point {
  __u64 at;  // the next instruction
  __s32 sp;
  __u32 fp;  // enum path_fp
  __s32 fp_offset;
  __s32 saved_fp_at;  // where the path has put the untouched rbp, or NOT_SAVED
};

struct look_ahead {
  struct path_point now;
  struct path_point exits[LOOK_AHEAD_EXITS];  // the nearest forward branches that were not taken
  __s64 fp_distance;                          // rbp less rsp, at the start
  __u64 has_called;  // a call may not return, so from here on the path may be another function's
};

X86_FUNCTION void start_path(struct look_ahead* path, __u64 pc, __s64 fp_distance, bool in_call) {
  path->now = (struct path_point){.at = pc, .saved_fp_at = NOT_SAVED};
  for (int i = 0; i < LOOK_AHEAD_EXITS; i++) path->exits[i].at = 0;
  path->fp_distance = fp_distance;
  path->has_called = in_call;
}

// An exit that the path has passed wraps round, and so is the farthest.
X86_FUNCTION void note_exit(struct look_ahead* path, __u64 distance) {
  struct path_point* farthest = &path->exits[0];
  for (int i = 1; i < LOOK_AHEAD_EXITS; i++) {
    if (path->exits[i].at - path->now.at > farthest->at - path->now.at) farthest = &path->exits[i];
  }
  if (distance >= farthest->at - path->now.at) return;
  *farthest = path->now;
  farthest->at += distance;
}

X86_FUNCTION bool take_exit(struct look_ahead* path) {
  struct path_point* nearest = &path->exits[0];
  for (int i = 1; i < LOOK_AHEAD_EXITS; i++) {
    if (path->exits[i].at - path->now.at < nearest->at - path->now.at) nearest = &path->exits[i];
  }
  if (nearest->at < path->now.at) return false;
  path->now = *nearest;
  nearest->at = 0;
  return true;
}

// What is known of a path that leads to no return.
X86_FUNCTION enum return_place give_up(const struct look_ahead* path) {
  return path->now.fp == FP_UNTOUCHED ? RETURN_UNSEEN : RETURN_ELSEWHERE;
}

X86_FUNCTION enum return_place end_path(struct look_ahead* path) {
  return take_exit(path) ? RETURN_UNDECIDED : give_up(path);
}

X86_FUNCTION enum return_place load_fp(struct look_ahead* path, __s32 from) {
  struct path_point* now = &path->now;
  if (from == now->saved_fp_at) {
    now->fp = FP_UNTOUCHED;
    now->saved_fp_at = NOT_SAVED;
    return RETURN_UNDECIDED;
  }
  if (now->fp == FP_UNTOUCHED && from == path->fp_distance) return RETURN_IN_FRAME_RECORD;
  now->fp = from >= 0 ? FP_LOADED : FP_LOST;
  now->fp_offset = from;
  return RETURN_UNDECIDED;
}

X86_FUNCTION enum return_place set_fp(struct look_ahead* path, __s32 to) {
  struct path_point* now = &path->now;
  if (to != now->saved_fp_at || now->fp != FP_UNTOUCHED) {
    now->fp = FP_ON_STACK;
    now->fp_offset = to;
    return RETURN_UNDECIDED;
  }
  // A prologue is making its frame record. After a call, that is the next function's.
  if (path->has_called) return end_path(path);
  now->sp = to + 8;
  return now->sp >= 0 ? RETURN_ON_STACK : RETURN_ELSEWHERE;
}

// Takes in the instruction at `now.at`, and moves on along one path through the function.
X86_FUNCTION enum return_place look_at_instruction(struct look_ahead* path, __u32 size,
                                                   const struct x86_effect* effect) {
  struct path_point* now = &path->now;
  // No frame is so large, and the bound keeps sums from overflowing.
  const __s32 amount = effect->amount > -(1 << 22) && effect->amount < 1 << 22 ? effect->amount : 0;
  const bool is_branch = effect->action <= X86_MAY_JUMP;
  if (amount != effect->amount && !is_branch && effect->action != X86_LOSES_FP) {
    return end_path(path);
  }
  now->at += size;
  switch (effect->action) {
    case X86_CALLS:
      path->has_called = 1;
      break;
    case X86_RETURNS:
      // A function that calls has a frame.
      return now->sp >= (path->has_called ? 8 : 0) ? RETURN_ON_STACK : RETURN_ELSEWHERE;
    case X86_MAY_JUMP:
      if (amount > 0) note_exit(path, amount);
      break;
    case X86_JUMPS:
      if (effect->amount >= 0 || !take_exit(path)) now->at += effect->amount;
      break;
    case X86_JUMPS_BY_REGISTER:
    case X86_TRAPS:
    case X86_LOSES_SP:
      return end_path(path);
    case X86_PUSHES_FP:
      now->sp -= 8;
      if (now->fp == FP_UNTOUCHED) now->saved_fp_at = now->sp;
      break;
    case X86_STORES_FP:
      if (now->fp == FP_UNTOUCHED) now->saved_fp_at = now->sp + amount;
      break;
    case X86_MOVES_SP:
      now->sp += amount;
      break;
    case X86_SETS_SP:
    case X86_LEAVES:
      if (now->fp == FP_UNTOUCHED) return RETURN_IN_FRAME_RECORD;
      if (now->fp != FP_ON_STACK) return RETURN_ELSEWHERE;
      now->sp = now->fp_offset + amount;
      if (effect->action == X86_SETS_SP) break;
      __attribute__((fallthrough));
    case X86_POPS_FP:
      now->sp += 8;
      return load_fp(path, now->sp - 8);
    case X86_LOADS_FP:
      return load_fp(path, now->sp + amount);
    case X86_SETS_FP:
      return set_fp(path, now->sp + amount);
    case X86_LOSES_FP:
      now->fp = FP_LOST;
      break;
    default:
      break;
  }
  return RETURN_UNDECIDED;
}
