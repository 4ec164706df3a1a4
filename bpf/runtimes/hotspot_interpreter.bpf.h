// Steps through the frames of HotSpot's template interpreter.
//
// rbp points at the frame, except while a method is entered or left. It is then the caller's, and a
// compiled caller may have left it pointing at an interpreted frame further out. Following it would
// skip callers, so those stretches of code have steps of their own.
#pragma once

#include "bpf/runtimes/hotspot_x86.bpf.h"

#define HOTSPOT_SLOTS_BELOW_LINK __builtin_offsetof(struct hotspot_interpreted_frame, link)
// An entry has pushed those slots within this many bytes of code.
#define HOTSPOT_FRAME_BUILDING_BYTES 256

// In an entry, rbx is the method and r13 the caller's stack pointer, until the frame holds them.
// Returns WALK_NATIVE if the frame is complete. Otherwise it sets `interpreted` and moves on.
__noinline int step_in_hotspot_entry(__u32 place) {
  HOTSPOT_STEP(USER_STACK_NO_RULE);
  const __u64 pc = frame->pc;
  const __u64 sp = frame->registers[UNWIND_SP];
  const __u64 fp = frame->registers[UNWIND_FP];
  __u64 return_address = stack_word(frame, sp);
  __u64 sender_sp = frame->registers[HOTSPOT_R13];
  __u64 fp_at = UNWIND_SAME;
  for (int i = 0; i < HOTSPOT_ENTRIES; i++) {
    const struct hotspot_entry* entry = &layout->entries[i];
    if (pc < entry->popped || pc >= entry->end) continue;
    if (pc < entry->linked) {
      return_address = frame->registers[HOTSPOT_RAX];
      break;
    }
    if (pc - entry->linked > HOTSPOT_FRAME_BUILDING_BYTES || fp - sp >= HOTSPOT_SLOTS_BELOW_LINK) {
      return WALK_NATIVE;
    }
    if (fp != sp) sender_sp = stack_word(frame, fp - 8);
    return_address = stack_word(frame, fp + 8);
    fp_at = fp;
    break;
  }
  hotspot->interpreted =
      (struct hotspot_interpreted_frame){.method = frame->registers[HOTSPOT_RBX]};
  return return_to_java(layout, frame, return_address, sender_sp, fp_at);
}

// After its `leave`, a method pops the return address, takes the caller's stack pointer from a
// register and jumps. Its frame is gone, so the sample counts for the caller.
__noinline int step_in_hotspot_exit(__u32 place) {
  HOTSPOT_STEP(USER_STACK_NO_RULE);
  const __u64 sp = frame->registers[UNWIND_SP];
  const bool is_native_method = is_within(&layout->method_entries, frame->pc);
  const __u64 sender_sp =
      is_native_method ? frame->registers[HOTSPOT_R11] : frame->registers[HOTSPOT_RBX];
  if (sender_sp - sp > HOTSPOT_LARGEST_SPAN) return USER_STACK_NO_RULE;
  const __u64 top = stack_word(frame, sp);
  __u64 return_address = frame->registers[HOTSPOT_R13];
  if (is_native_method) {
    const bool has_popped = sender_sp == sp || !is_within(&layout->code_cache, top);
    return_address = has_popped ? frame->registers[HOTSPOT_RDI] : top;
  } else if (!is_within(&layout->code_cache, return_address)) {
    return_address = top;
  }
  return return_to_java(layout, frame, return_address, sender_sp, UNWIND_SAME);
}

// Copies the frame at `fp`. False unless it is the frame that the code at the pc works on.
static __always_inline bool copy_interpreted_frame(const struct hotspot_layout* layout,
                                                   struct hotspot_interpreted_frame* slots,
                                                   const struct user_frame* frame, __u64 fp) {
  const __u64 sp = frame->registers[UNWIND_SP];
  const __u64 start = fp - HOTSPOT_SLOTS_BELOW_LINK;
  if (start - sp > LARGEST_GUESSED_FRAME ||
      bpf_probe_read_user(slots, sizeof(*slots), (void*)start) || slots->cache == 0) {
    return false;
  }
  if (slots->last_sp == 0 || is_within(&layout->returns, frame->pc) ||
      is_within(&layout->deoptimised_returns, frame->pc)) {
    return true;
  }
  // The frame is making a call, so nothing but the return address may lie below it.
  const __u64 last_sp = slots->last_sp < 0 ? fp + slots->last_sp * 8 : slots->last_sp;
  return last_sp <= sp + 8;
}

__noinline int step_in_hotspot_interpreter(__u32 place) {
  HOTSPOT_STEP(USER_STACK_NO_RULE);
  if (frame->interrupted && is_within(&layout->method_entries, frame->pc)) {
    const int end = step_in_hotspot_entry(place);
    if (end != WALK_NATIVE) {
      if (!find_hotspot_method(place)) return USER_STACK_NO_RULE;
      push_script_frame(place, 0);
      return end;
    }
  }
  struct hotspot_interpreted_frame* slots = &hotspot->interpreted;
  const __u64 fp = frame_pointer_of(frame);
  if (!copy_interpreted_frame(layout, slots, frame, fp) || !find_hotspot_method(place)) {
    return frame->interrupted ? step_in_hotspot_exit(place) : USER_STACK_NO_RULE;
  }
  // The slot is brought up to date only for a call.
  const __u64 running = frame->registers[HOTSPOT_R13] - hotspot->method.code;
  __u64 position = slots->bytecode ? slots->bytecode - hotspot->method.code : 0;
  if (position > hotspot->method.code_size) return USER_STACK_NO_RULE;
  if (frame->interrupted && running < hotspot->method.code_size) position = running;
  push_script_frame(place, position);
  if (slots->sender_sp <= fp) return USER_STACK_NO_RULE;
  frame->registers[UNWIND_FP] = slots->link;
  return return_to_java(layout, frame, slots->return_address, slots->sender_sp, UNWIND_SAME);
}
