// Walks the stack of a process that has a language runtime, with that runtime's help.
//
// A runtime has one global function, which is called before each step of the native walker, and
// once more after that has ended. It may add frames, and returns:
//   WALK_NATIVE      to leave the current frame to the native walker, or to accept its end
//   WALK_GOES_ON     if it has added a frame and moved `struct user_frame` to the caller itself
//   a user_stack_end to end the walk
//
// Calls and reads of the process are most of a frame's cost, above all where the kernel guards
// returns against speculation. So the usual frame's path is inline where it can be.
#pragma once

#include "bpf/runtimes/hotspot.bpf.h"
#include "bpf/runtimes/python.bpf.h"
#include "bpf/runtimes/script_walk.bpf.h"
#include "bpf/runtimes/v8.bpf.h"

// Most script frames follow another, so this many are taken in one call.
#define SCRIPT_STEPS_AT_ONCE 8

// Prepares the walk, and returns the current process's runtime. That is RUNTIME_NONE until the
// daemon has attached the process.
__noinline int begin_script_walk(__u32 place) {
  const struct script_tables* tables = shared_script_tables();
  if (!tables) return RUNTIME_NONE;
  struct script_walk* script = script_walk_at(place);
  if (!script) return RUNTIME_NONE;
  const struct task_struct* task = current_task();
  const __u64 key = script_process_key(FIELD(task, tgid), FIELD(task, self_exec_id),
                                       FIELD(FIELD(task, group_leader), start_time));
  __u64 bucket = SCRIPT_PROCESS_BUCKET(key);
  PIN(bucket);
  bucket %= SCRIPT_PROCESS_BUCKETS;
  for (int way = 0; way < SCRIPT_PROCESS_WAYS; way++) {
    const __u64 entry = tables->processes[bucket][way];
    if ((entry & ~RUNTIME_MASK) != key) continue;
    script->runtime = entry & RUNTIME_MASK;
    script->steps = 0;
    script->salt = mix(script->salt, key);
    script->native_end = script->gap_cause = WALK_GOES_ON;
    script->request.process = key;
    bpf_probe_read_kernel(script->layout, sizeof(script->layout),
                          tables->layouts[bucket * SCRIPT_PROCESS_WAYS + way]);
    return script->runtime;
  }
  return RUNTIME_NONE;
}

static __always_inline int step_of(enum script_runtime runtime, __u32 place) {
  if (runtime == RUNTIME_PYTHON) return step_in_python(place);
  if (runtime == RUNTIME_JAVASCRIPT) return step_in_v8(place);
  if (runtime == RUNTIME_JAVA) return step_in_hotspot(place);
  return WALK_NATIVE;
}

// Returns WALK_NATIVE, WALK_GOES_ON, or why the walk ends.
__noinline int step_in_runtime(__u32 place) {
  struct script_walk* script = script_walk_at(place);
  const struct user_walk* walk = walk_at(place);
  if (!script || !walk) return USER_STACK_NO_RULE;
  int end = WALK_GOES_ON;
#pragma nounroll
  for (int i = 0; i < SCRIPT_STEPS_AT_ONCE; i++) {
    end = step_of(script->runtime, place);
    script->steps++;
    if (end != WALK_GOES_ON || walk->stack.depth >= USER_STACK_DEPTH) break;
  }
  if (end == WALK_NATIVE && script->native_end != WALK_GOES_ON) end = script->native_end;
  if (end == WALK_NATIVE || end == WALK_GOES_ON) {
    return walk->stack.depth < USER_STACK_DEPTH ? end : USER_STACK_TOO_DEEP;
  }
  // The daemon must learn of a missing table, since that file's names are not vouched for.
  return script->gap_cause == WALK_GOES_ON || end == USER_STACK_NO_TABLE ? end : script->gap_cause;
}

static __always_inline int walk_frames_in_runtime(__u32 place) {
  struct script_walk* script = script_walk_at(place);
  if (!script) return USER_STACK_NO_RULE;
  for (int i = 0; i <= USER_STACK_DEPTH; i++) {
    const int end = step_in_runtime(place);
    if (end == WALK_NATIVE) {
      script->native_end = walk_one_frame(place);
    } else if (end != WALK_GOES_ON) {
      return end;
    }
  }
  return script->gap_cause == USER_STACK_NO_TABLE ? USER_STACK_NO_TABLE : USER_STACK_TOO_DEEP;
}
