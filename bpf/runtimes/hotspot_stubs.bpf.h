// Steps through the code that HotSpot generates and that is no method.
#pragma once

#include "bpf/runtimes/hotspot_x86.bpf.h"

// Instructions, as little-endian numbers.
#define HOTSPOT_CALL 0xe8        // then a distance of 32 bits
#define HOTSPOT_LOAD_R10 0xba49  // then an address
#define HOTSPOT_CALL_R10 0xd2ff41
#define HOTSPOT_PUSH_RAX 0x50
#define HOTSPOT_POP_RAX 0x58
#define HOTSPOT_STORE_RAX 0x24048948        // mov %rax, (%rsp)
#define HOTSPOT_ALIGN_RSP 0xf0e48348        // and $-16, %rsp
#define HOTSPOT_POP_AND_SET_R13 0xec8b4c58  // pop %rax; mov %rsp, %r13
#define HOTSPOT_SET_R13 0x08246c8d4cULL     // lea 8(%rsp), %r13

// The first eight characters of the names of blobs.
#define HOTSPOT_NAME(a, b, c, d, e, f, g, h)                                \
  ((a) | (b) << 8 | (c) << 16 | (__u64)((d) | (e) << 8 | (f) << 16) << 24 | \
   (__u64)((g) | (h) << 8) << 48)
#define HOTSPOT_VTABLES HOTSPOT_NAME('v', 't', 'a', 'b', 'l', 'e', ' ', 'c')
#define HOTSPOT_INLINE_CACHES HOTSPOT_NAME('I', 'n', 'l', 'i', 'n', 'e', 'C', 'a')
#define HOTSPOT_SIGNATURES HOTSPOT_NAME('n', 'a', 't', 'i', 'v', 'e', ' ', 's')
#define HOTSPOT_FAST_JNI HOTSPOT_NAME('j', 'n', 'i', '_', 'f', 'a', 's', 't')
#define HOTSPOT_CACHE_FLUSH HOTSPOT_NAME('f', 'l', 'u', 's', 'h', '_', 'i', 'c')
#define HOTSPOT_ADAPTERS HOTSPOT_NAME('I', '2', 'C', '/', 'C', '2', 'I', ' ')
#define HOTSPOT_HANDLE_ADAPTERS HOTSPOT_NAME('M', 'e', 't', 'h', 'o', 'd', 'H', 'a')
#define HOTSPOT_UPCALL HOTSPOT_NAME('u', 'p', 'c', 'a', 'l', 'l', '_', 's')

// How much of a stub's frame is searched for its return address.
#define HOTSPOT_SEARCHED_WORDS 160

// Whether this word of the stack is the address after a call of the current blob.
__noinline int is_hotspot_stub_call(__u32 place, __u64 slot) {
  HOTSPOT_STEP(0);
  const __u64 address = stack_word(frame, slot);
  if (!is_within(&layout->code_cache, address) || !copy_code(hotspot, address - 16)) return 0;
  const __u64 first = hotspot->code[0];
  const __u64 last = hotspot->code[1];
  if ((__u16)(first >> 24) == HOTSPOT_LOAD_R10 && last >> 40 == HOTSPOT_CALL_R10) {
    return is_within(&hotspot->blob, first >> 40 | last << 24);
  }
  return (__u8)(last >> 24) == HOTSPOT_CALL &&
         is_within(&hotspot->blob, address + ((__s64)last >> 32));
}

// Most stubs link a frame to rbp, and some then use rbp for data. Nothing says which, so a return
// address counts only if the call before it leads here.
__noinline int search_hotspot_stub_frame(__u32 place) {
  HOTSPOT_STEP(USER_STACK_NO_RULE);
  const __u64 sp = frame->registers[UNWIND_SP];
  const __u64 fp = frame_pointer_of(frame);
  if (fp - sp < HOTSPOT_LARGEST_SPAN && is_hotspot_stub_call(place, fp + 8)) {
    return return_from_frame(layout, frame, fp + 16);
  }
  if (is_hotspot_stub_call(place, sp)) {
    return return_to(frame, stack_word(frame, sp), sp + 8, frame->fp_at);
  }
  for (int i = 1; i < HOTSPOT_SEARCHED_WORDS; i++) {
    hotspot->searched = sp + i * 8ULL;
    if (is_hotspot_stub_call(place, hotspot->searched)) {
      return return_from_frame(layout, frame, hotspot->searched + 8);
    }
  }
  return USER_STACK_NO_RULE;
}

// Whether the adapter has put the caller's stack pointer into r13. It does so once, near its end.
__noinline int has_hotspot_sender_sp(__u32 place) {
  HOTSPOT_STEP(0);
  __u64 bytes = frame->pc - hotspot->blob.start;
  PIN(bytes);
  if (bytes > sizeof(hotspot->passed)) bytes = sizeof(hotspot->passed);
  if (bpf_probe_read_user(hotspot->passed, sizeof(hotspot->passed), (void*)(frame->pc - bytes))) {
    return 0;
  }
  __u64 last = 0;
  for (__u64 at = 0; at < sizeof(hotspot->passed) && at < bytes; at++) {
    last = last >> 8 | (__u64)hotspot->passed[at] << 56;
    if (last >> 32 == HOTSPOT_POP_AND_SET_R13 || last >> 24 == HOTSPOT_SET_R13) return 1;
  }
  return 0;
}

// An adapter has the return address in rax for a few instructions, while it makes room for the
// arguments.
__noinline int step_in_hotspot_adapter(__u32 place, __u32 is_for_handles) {
  HOTSPOT_STEP(USER_STACK_NO_RULE);
  if (!copy_code(hotspot, frame->pc - 8)) return USER_STACK_UNREADABLE;
  const __u64 sp = frame->registers[UNWIND_SP];
  const __u64 next = hotspot->code[1];
  const bool has_popped = hotspot->code[0] >> 56 == HOTSPOT_POP_RAX &&
                          is_within(&layout->code_cache, frame->registers[HOTSPOT_RAX]);
  const bool is_moved = has_popped || subtracts_from_rsp(next) || (__u8)next == HOTSPOT_PUSH_RAX ||
                        (__u32)next == HOTSPOT_ALIGN_RSP || (__u32)next == HOTSPOT_STORE_RAX;
  const __u64 address = is_moved ? frame->registers[HOTSPOT_RAX] : stack_word(frame, sp);
  if (is_within(&layout->interpreter, address) || is_within(&layout->call_stub, address)) {
    return return_to(frame, address, sp, UNWIND_SAME);
  }
  if (is_for_handles || has_hotspot_sender_sp(place)) {
    return return_to_java(layout, frame, address, frame->registers[HOTSPOT_R13], UNWIND_SAME);
  }
  if (has_popped) return return_to_java(layout, frame, address, sp, UNWIND_SAME);
  if (is_moved || sp % 16 == 0) return USER_STACK_NO_RULE;
  return return_to_java(layout, frame, address, sp + 8, UNWIND_SAME);
}

__noinline int step_in_hotspot_stub(__u32 place) {
  HOTSPOT_STEP(USER_STACK_NO_RULE);
  const __u64 sp = frame->registers[UNWIND_SP];
  const __u64 bytes = hotspot_frame_bytes(layout, hotspot);
  const __u64 name =
      hotspot_word_at(&hotspot->reader, hotspot_header_word(&hotspot->reader, layout->blob_name));
  // No stub calls Java, so this is a barrier before frames that a virtual thread has in the heap.
  if (hotspot->callee == HOTSPOT_JAVA_CALLEE && name != HOTSPOT_UPCALL) return USER_STACK_NO_RULE;
  push_script_frame(place, 0);
  if (!frame->interrupted) {
    if (name == HOTSPOT_UPCALL) return step_by_frame_pointer(place);
    // C1's stubs may align the stack below their frames.
    if (bytes != 0 && return_from_frame(layout, frame, sp + bytes) == WALK_GOES_ON) {
      return WALK_GOES_ON;
    }
  } else if (name == HOTSPOT_ADAPTERS || name == HOTSPOT_HANDLE_ADAPTERS) {
    return step_in_hotspot_adapter(place, name == HOTSPOT_HANDLE_ADAPTERS);
  } else if (name == HOTSPOT_VTABLES || name == HOTSPOT_INLINE_CACHES ||
             name == HOTSPOT_SIGNATURES || name == HOTSPOT_FAST_JNI ||
             name == HOTSPOT_CACHE_FLUSH) {
    return return_to(frame, stack_word(frame, sp), sp + 8, UNWIND_SAME);
  }
  if (search_hotspot_stub_frame(place) == WALK_GOES_ON) return WALK_GOES_ON;
  if (frame->interrupted || bytes != 0 || name == HOTSPOT_ADAPTERS) return USER_STACK_NO_RULE;
  // A method that an exception leaves jumps to a stub, which only aligns the stack for its call.
  return return_to_java(layout, frame, stack_word(frame, sp + 8), sp + 16, frame->fp_at);
}
