// Finds where the return address is in arm64 code that was interrupted and has no unwind table.
//
// It is in x30 in a leaf function, a prologue or an epilogue, and x29 is then the caller's:
// following x29 would skip the caller. Elsewhere x30 is stale. The registers cannot tell these
// cases apart, but what the code goes on to do can.
#pragma once

#include "bpf/arch/arm64/frame_code.h"

#define LOOK_AHEAD_INSTRUCTIONS 128

enum return_place {
  RETURN_UNDECIDED,
  RETURN_IN_LR,
  RETURN_IN_FRAME_RECORD,
  RETURN_ELSEWHERE,  // the function keeps no frame record, or the path cannot be followed
};

struct look_ahead {
  __u64 at;              // the next instruction
  __u64 loop_exit;       // the farthest target of a forward branch that was not taken; 0 if none
  __u32 may_have_frame;  // sp has changed on the way, so it may differ from the caller's
  __u32 unused;
};

// Takes in the instruction at `at`, and moves on along one path through the function.
A64_FUNCTION enum return_place look_at_instruction(struct look_ahead* path, __u32 code) {
  const __u64 here = path->at;
  path->at = here + 4;
  switch (a64_flow_of(code)) {
    case A64_RETURNS:
      return RETURN_IN_LR;
    case A64_CALLS:
      return RETURN_IN_FRAME_RECORD;
    case A64_MAY_JUMP: {
      const __u64 target = here + a64_jump_distance(code);
      if (target > here && target > path->loop_exit) path->loop_exit = target;
      return RETURN_UNDECIDED;
    }
    case A64_JUMPS:
      path->at = here + a64_jump_distance(code);
      if (path->at <= here && path->loop_exit > here) path->at = path->loop_exit;
      return RETURN_UNDECIDED;
    case A64_JUMPS_BY_REGISTER:
    case A64_TRAPS:
      if (path->loop_exit <= here) return RETURN_ELSEWHERE;
      path->at = path->loop_exit;
      return RETURN_UNDECIDED;
    case A64_GOES_ON:
      break;
  }
  if (a64_loads(code, UNWIND_LR)) {
    return a64_loads(code, UNWIND_FP) ? RETURN_IN_FRAME_RECORD : RETURN_ELSEWHERE;
  }
  // Go points x29 below sp, and does so in epilogues too.
  const bool sets_fp =
      a64_adds_constant(code, UNWIND_FP, UNWIND_SP) && a64_added_constant(code) >= 0;
  if (sets_fp || (a64_stores(code, UNWIND_LR) && a64_stores(code, UNWIND_FP))) {
    path->may_have_frame = 1;
    return RETURN_IN_LR;
  }
  if (a64_stores(code, UNWIND_LR) || a64_may_change(code, UNWIND_LR) ||
      a64_may_change(code, UNWIND_FP)) {
    return RETURN_ELSEWHERE;
  }
  if (a64_may_change_sp(code)) path->may_have_frame = 1;
  return RETURN_UNDECIDED;
}
