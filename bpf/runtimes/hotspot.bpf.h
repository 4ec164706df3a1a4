// Walks the frames of HotSpot's generated code. The VM's C++ and JNI libraries are left to the
// native walker.
#pragma once

#include "bpf/runtimes/script_walk.bpf.h"

#ifdef __TARGET_ARCH_x86

#include "bpf/runtimes/hotspot_anchors.bpf.h"
#include "bpf/runtimes/hotspot_compiled.bpf.h"
#include "bpf/runtimes/hotspot_interpreter.bpf.h"
#include "bpf/runtimes/hotspot_stubs.bpf.h"

// The call stub keeps its JavaCallWrapper this far below rbp.
#define HOTSPOT_WRAPPER_SLOT 48

// The stub has a frame of its own in the stack only if it is what runs.
__noinline int step_in_hotspot_call_stub(__u32 place) {
  HOTSPOT_STEP(USER_STACK_NO_RULE);
  const struct user_walk* walk = walk_at(place);
  if (walk && walk->stack.depth == 0 && find_hotspot_blob(place, frame->pc)) {
    push_script_frame(place, 0);
  }
  hotspot->wrapper = stack_word(frame, frame_pointer_of(frame) - HOTSPOT_WRAPPER_SLOT);
  return step_by_frame_pointer(place);
}

__noinline int step_in_hotspot(__u32 place) {
  HOTSPOT_STEP(WALK_NATIVE);
  if (script->steps == 0) {
    hotspot->callee = HOTSPOT_NATIVE_CALLEE;
    hotspot->has_epoch = hotspot->wrapper = hotspot->java_sp = 0;
  }
  if (script->native_end != WALK_GOES_ON) {
    if (script->native_end == USER_STACK_WHOLE || !find_hotspot_anchor(place)) return WALK_NATIVE;
    return resume_at_anchor(place, script, hotspot, frame);
  }
  const __u64 pc = frame->pc;
  if (!is_within(&layout->code_cache, pc)) {
    hotspot->callee = HOTSPOT_NATIVE_CALLEE;
    return WALK_NATIVE;
  }
  // Native code without unwind entries may not have set rbp, which then leads past the Java frame.
  if (hotspot->callee == HOTSPOT_NATIVE_CALLEE && !frame->interrupted &&
      frame->rule.kind == UNWIND_NONE && find_hotspot_anchor(place) &&
      hotspot->anchor.sp + 8 < frame->registers[UNWIND_SP]) {
    return resume_at_anchor(place, script, hotspot, frame);
  }
  hotspot->java_sp = frame->registers[UNWIND_SP];

  int end = USER_STACK_NOT_CODE;
  enum hotspot_callee kind = HOTSPOT_JAVA_CALLEE;
  if (is_within(&layout->interpreter, pc)) {
    end = step_in_hotspot_interpreter(place);
  } else if (is_within(&layout->call_stub, pc)) {
    end = step_in_hotspot_call_stub(place);
  } else if (recall_hotspot_blob(script, hotspot, pc - !frame->interrupted) ||
             find_hotspot_blob(place, pc - !frame->interrupted)) {
    if (hotspot_is_nmethod(layout, &hotspot->reader)) {
      end = step_in_nmethod(place, script, hotspot, frame);
    } else {
      end = step_in_hotspot_stub(place);
      kind = HOTSPOT_STUB_CALLEE;
    }
  }
  hotspot->callee = kind;
  return end;
}

#else

// The helper attaches no JVM on other architectures.
static __always_inline int step_in_hotspot(__u32 place) { return WALK_NATIVE; }

#endif
