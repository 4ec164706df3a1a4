// Walks the current task's user stack, whether the sample hit user or kernel code.
//
// The walk is a bounded loop over global functions, which the verifier checks once each. It
// allows calls 8 deep, with 512 bytes of stack in all, and rounds each call's up to 32. The way
// down to maple_child() takes 7 calls. A runtime's step is the fourth call, and has 320 bytes left.
#pragma once

#include "bpf/runtimes/runtimes.bpf.h"
#include "bpf/unwind/native_step.bpf.h"

enum walk_start { LEFT_TO_KERNEL, NOTHING_TO_WALK, WALK_BEGUN };

// For a walk that is soon to begin.
static __always_inline void prefetch_walk(__u32 place) {
  const struct user_walk* walk = walk_at(place);
  if (!walk) return;
  prefetch(walk, __builtin_offsetof(struct user_walk, stack.frames[8]));
  prefetch(frame_at(place), sizeof(struct user_frame));
  prefetch(element_at(searches, place, 0), 2 * 64);
  prefetch(element(&unwind_settings, 0), 1);
#pragma unroll
  for (int i = 0; i < RECENT_RULES; i++) {
    prefetch(&walk->rules[walk->recent_rules[i] % REMEMBERED_RULES], 1);
  }
}

// Returns an enum walk_start.
__noinline int begin_walk(__u32 place) {
  const struct user_walk_settings* chosen = element(&unwind_settings, 0);
  struct user_walk* walk = walk_at(place);
  struct user_frame* frame = frame_at(place);
  struct mapping_search* search = element_at(searches, place, 0);
  if (!chosen || !walk || !frame || !search) return LEFT_TO_KERNEL;
  struct user_stack* stack = &walk->stack;
  struct task_struct* task = current_task();
  frame->place = place;
  const struct mm_struct___walker* mm = (void*)FIELD(task, mm);
  stack->depth = 0;
  stack->end = USER_STACK_NONE;
  // These come before any call, so that their cache misses overlap.
  const __u64 version = mappings_version(mm);
  begin_searches(search, mm);
  // In the middle of an exec the registers are still those of the program that is gone.
  if (search->text_start == 0 || !start_at_user_registers(task, frame)) return NOTHING_TO_WALK;
  // The daemon writes the settings once, and this CPU may see their fields change in any order.
  search->page_bits = chosen->page_bits;
  frame->code_address_mask = chosen->code_address_mask;
  const bool is_set_up = search->page_bits != 0 && frame->code_address_mask != 0;
  if (chosen->mode == USER_WALK_BY_KERNEL || !is_set_up || !is_native(frame)) return LEFT_TO_KERNEL;
  frame->block_at = NO_STACK_BLOCK;
  // Near its end, an exec has mapped the new program and has yet to replace the registers.
  if (!step_back_onto_system_call(frame) && is_in_exec(frame) &&
      frame->registers[UNWIND_SP] != FIELD(FIELD(task, mm), start_stack)) {
    return NOTHING_TO_WALK;
  }

  walk->mode = chosen->mode;
  walk->number++;
  walk->epoch = 0;
  const __u64 started = FIELD(FIELD(task, group_leader), start_time);
  walk->is_old_process = started < chosen->daemon_started;
  const __u64 space = mix(mix(mix(0, started), FIELD(task, self_exec_id)), search->mm);
  search->earlier_version = space == walk->address_space ? walk->version : 0;
  if (search->earlier_version == 0) {
#pragma unroll
    for (int i = 0; i < REMEMBERED_MAPPINGS; i++) walk->mappings[i].end = 0;
  } else if (version != walk->version) {
    drop_changed_mappings(place);
  }
  walk->address_space = space;
  walk->version = version;
  stack->mapping_checksum = MAPPING_CHECKSUM_VALID;
  return WALK_BEGUN;
}

static __always_inline int end_walk(__u32 place, int end) {
  struct user_walk* walk = walk_at(place);
  if (!walk) return 0;
  walk->stack.end = end;
  walk->stack.epoch = walk->epoch;
  return 0;
}

static __always_inline int walk_native_frames(__u32 place) {
  for (int i = 0; i < USER_STACK_DEPTH; i++) {
    const int end = walk_one_frame(place);
    if (end != WALK_GOES_ON) return end;
  }
  return USER_STACK_TOO_DEEP;
}

__noinline int walk_frames(__u32 place) {
  return end_walk(
      place, begin_script_walk(place) ? walk_frames_in_runtime(place) : walk_native_frames(place));
}

__noinline int walk_frames_without_runtimes(__u32 place) {
  return end_walk(place, walk_native_frames(place));
}

// A constant. The runtimes' walkers are two thirds of the code that the verifier checks, and libbpf
// leaves them out of a program that never calls them.
enum walkers { NATIVE_WALKER, ALL_WALKERS };

// Returns 0 if the kernel is to walk the stack instead.
static __always_inline int walk_with_tables(__u32 place, enum walkers walkers) {
  const int start = begin_walk(place);
  if (start == WALK_BEGUN && walkers == ALL_WALKERS) walk_frames(place);
  if (start == WALK_BEGUN && walkers == NATIVE_WALKER) walk_frames_without_runtimes(place);
  return start != LEFT_TO_KERNEL;
}

// Called only for tasks that have a user side. `stack` is that of the place's walk.
static __always_inline void walk_user_stack(struct bpf_perf_event_data* ctx,
                                            struct task_struct* task, __u32 place,
                                            struct user_stack* stack, enum walkers walkers) {
  if (!is_user_state_current(ctx, task)) {
    stack->depth = 0;
    stack->end = USER_STACK_IN_ENTRY;
    return;
  }
  if (walk_with_tables(place, walkers)) return;
  const long bytes = bpf_get_stack(ctx, stack->frames, sizeof(stack->frames), BPF_F_USER_STACK);
  stack->depth = bytes > 0 ? bytes / sizeof(__u64) : 0;
  stack->end = USER_STACK_FRAME_POINTERS;
  stack->epoch = FIELD(FIELD(task, mm), exec_vm);
}
