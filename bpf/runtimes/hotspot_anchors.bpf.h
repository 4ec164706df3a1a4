// Finds the Java frames beyond native code that cannot be unwound.
//
// A thread that leaves Java code notes its last frame in an anchor. If the native code calls back,
// the anchor moves to that call's JavaCallWrapper.
#pragma once

#include "bpf/runtimes/hotspot_x86.bpf.h"

#define HOTSPOT_MOST_THREADS 1024
// A search that has failed is not repeated for a second.
#define HOTSPOT_SEARCH_PAUSE_BITS 30

// Whether the current stack is this JavaThread's.
__noinline int is_hotspot_thread(__u32 place, __u64 thread) {
  HOTSPOT_STEP(0);
  const __u64 base = hotspot_word_at(&hotspot->reader, thread + layout->thread_stack_base);
  const __u64 used = base - frame->registers[UNWIND_SP];
  return used < 1ULL << 32 &&
         used < hotspot_word_at(&hotspot->reader, thread + layout->thread_stack_size);
}

// Moves `thread` to the next one. Returns 1 if that is the current one, and -1 if none is left.
__noinline int search_hotspot_threads(__u32 place) {
  HOTSPOT_STEP(-1);
  struct hotspot_range* list = &hotspot->thread_list;
  if (list->start == list->end) return -1;
  hotspot->thread = hotspot_word_at(&hotspot->reader, list->start);
  if (hotspot->thread == 0) return -1;
  list->start = layout->thread_next ? hotspot->thread + layout->thread_next : list->start + 8;
  return is_hotspot_thread(place, hotspot->thread);
}

// The current JavaThread, or 0.
__noinline __u64 find_hotspot_thread(__u32 place) {
  HOTSPOT_STEP(0);
  __u64* hint = script_hint(script, thread_pointer_of(current_task()));
  if (!hint) return 0;
  const __u64 pause = bpf_ktime_get_ns() >> HOTSPOT_SEARCH_PAUSE_BITS << 1 | 1;
  const __u64 known = *hint;
  if (known == pause) return 0;
  if (known % 2 == 0 && is_hotspot_thread(place, known)) return known;
  struct hotspot_reader* reader = &hotspot->reader;
  struct hotspot_range* threads = &hotspot->thread_list;
  *threads = (struct hotspot_range){.start = layout->threads};
  if (layout->thread_next == 0) {
    const __u64 list = hotspot_word_at(reader, layout->threads);
    threads->start = hotspot_word_at(reader, list + layout->list_threads);
    threads->end =
        threads->start + 8ULL * (__u32)hotspot_word_at(reader, list + layout->list_length);
  }
  *hint = pause;
  for (int i = 0; i < HOTSPOT_MOST_THREADS; i++) {
    const int found = search_hotspot_threads(place);
    if (found == 0) continue;
    if (found < 0) return 0;
    *hint = hotspot->thread;
    return hotspot->thread;
  }
  return 0;
}

// Sets `anchor` to the Java frame that called the current native code. Returns 0 if there is none.
__noinline int find_hotspot_anchor(__u32 place) {
  HOTSPOT_STEP(0);
  __u64 address = hotspot->wrapper + layout->wrapper_anchor;
  if (hotspot->wrapper == 0) {
    const __u64 thread = find_hotspot_thread(place);
    if (thread == 0) return 0;
    address = thread + layout->thread_anchor;
  }
  struct hotspot_anchor* anchor = &hotspot->anchor;
  if (bpf_probe_read_user(anchor, sizeof(*anchor), (void*)address)) return 0;
  if (anchor->sp <= hotspot->java_sp) return 0;
  if (anchor->pc == 0) anchor->pc = stack_word(frame, anchor->sp - 8);
  return is_within(&layout->code_cache, anchor->pc);
}

// Goes on at `anchor`, after a gap.
static __always_inline int resume_at_anchor(__u32 place, struct script_walk* script,
                                            struct hotspot_walk* hotspot,
                                            struct user_frame* frame) {
  struct user_walk* walk = walk_at(place);
  if (!walk) return USER_STACK_NO_RULE;
  push_gap(script, &walk->stack);
  hotspot->java_sp = hotspot->anchor.sp;
  frame->registers[UNWIND_FP] = hotspot->anchor.fp;
  frame->rule.kind = UNWIND_REGISTER;
  return return_to(frame, hotspot->anchor.pc, hotspot->anchor.sp, UNWIND_SAME);
}
