// Finds the blob of code behind an address and the method behind an interpreted frame.
#pragma once

#include "bpf/runtimes/hotspot.h"
#include "bpf/runtimes/script_walk.bpf.h"

_Static_assert(sizeof(struct hotspot_layout) <= SCRIPT_LAYOUT_WORDS * sizeof(__u64), "");

// A hop goes back at most 254 segments. Blocks that were merged leave shorter ones.
#define HOTSPOT_MOST_HOPS 96
#define HOTSPOT_FREE_SEGMENT 0xff
#define HOTSPOT_ADDRESS_BITS 48
// So much code saves the registers for a collector's barrier, calls it and restores them.
#define HOTSPOT_BARRIER_REACH 256

struct hotspot_reader {
  __u64 word;
  __u64 header[HOTSPOT_HEADER_BYTES / sizeof(__u64)];
};

// The fixed part of an interpreted frame. The frame pointer points at `link`.
struct hotspot_interpreted_frame {
  __u64 bytecode, locals, cache, profile, mirror, method;
  // The stack pointer at the Java call that the frame is making, or 0. Later versions store its
  // distance from `link`, in words.
  __s64 last_sp;
  __u64 sender_sp, link, return_address;
};

// A JavaFrameAnchor: the last Java frame of a thread that has left Java code.
struct hotspot_anchor {
  __u64 sp, pc, fp;
};

enum hotspot_callee { HOTSPOT_NATIVE_CALLEE, HOTSPOT_STUB_CALLEE, HOTSPOT_JAVA_CALLEE };

struct hotspot_walk {
  __u32 callee;  // enum hotspot_callee: what the current frame has called
  __u32 has_epoch;
  __u64 epoch;
  __u64 wrapper;  // the JavaCallWrapper of the last call stub, or 0
  __u64 java_sp;  // of the last Java frame, or 0
  __u64 thread;
  struct hotspot_range thread_list;  // where the threads are that have yet to be tried
  struct hotspot_range blob;         // the one whose header is in `reader`
  struct hotspot_method method;
  struct hotspot_interpreted_frame interpreted;
  struct hotspot_anchor anchor;
  __u64 searched;    // a slot of the stack
  __u64 code[2];     // around an address
  __u8 passed[192];  // the code before the pc
  __u8 ahead[HOTSPOT_BARRIER_REACH + 8];
  struct hotspot_reader reader;
};

CPU_ARRAY(hotspot_walks, struct hotspot_walk, 1);

static __always_inline struct hotspot_walk* hotspot_walk_at(__u32 place) {
  return element_at(hotspot_walks, place, 0);
}

static __always_inline const struct hotspot_layout* hotspot_layout_of(
    const struct script_walk* script) {
  return (const void*)script->layout;
}

static __always_inline bool is_within(const struct hotspot_range* range, __u64 address) {
  return address - range->start < range->end - range->start;
}

HOTSPOT_INLINE __u64 hotspot_word_at(struct hotspot_reader* reader, __u64 address) {
  bpf_probe_read_user(&reader->word, sizeof(reader->word), (void*)address);
  return reader->word;
}

HOTSPOT_INLINE __u64 hotspot_header_word(const struct hotspot_reader* reader, __u64 offset) {
  PIN(offset);
  return reader->header[offset % sizeof(reader->header) / 8] >> offset % 8 * 8;
}

// The start of the code heap's block that holds the address, or 0.
__noinline __u64 find_hotspot_block(__u32 place, __u64 address) {
  struct hotspot_walk* hotspot = hotspot_walk_at(place);
  const struct script_walk* script = script_walk_at(place);
  if (!hotspot || !script) return 0;
  const struct hotspot_layout* layout = hotspot_layout_of(script);
  __u64 start = 0;
  __u64 map = 0;
#pragma unroll
  for (int i = 0; i < HOTSPOT_HEAPS; i++) {
    if (!is_within(&layout->heaps[i].code, address)) continue;
    start = layout->heaps[i].code.start;
    map = layout->heaps[i].segment_map;
  }
  if (map == 0) return 0;
  __u64 segment = (address - start) >> layout->segment_bits;
  for (int i = 0; i < HOTSPOT_MOST_HOPS; i++) {
    __u8* hop = (__u8*)&hotspot->reader.word;
    if (bpf_probe_read_user(hop, 1, (void*)(map + segment))) return 0;
    if (*hop == 0) return start + (segment << layout->segment_bits);
    if (*hop == HOTSPOT_FREE_SEGMENT) return 0;
    segment -= *hop;
  }
  return 0;
}

// Sets `blob`, its header and `request.object`. False unless the block is in use and holds the
// address.
static __always_inline bool copy_hotspot_block(struct script_walk* script,
                                               struct hotspot_walk* hotspot, __u64 block,
                                               __u64 address) {
  const struct hotspot_layout* layout = hotspot_layout_of(script);
  struct hotspot_reader* reader = &hotspot->reader;
  __u64 bytes = layout->header_bytes;
  PIN(bytes);
  if (bytes > sizeof(reader->header) || bpf_probe_read_user(reader->header, bytes, (void*)block)) {
    return false;
  }
  hotspot->blob.start = block + layout->block_bytes;
  hotspot->blob.end = hotspot->blob.start + (__u32)hotspot_header_word(reader, layout->blob_size);
  script->request.object = (struct script_object){.address = hotspot->blob.start,
                                                  .stamp = hotspot_blob_stamp(layout, reader),
                                                  .kind = HOTSPOT_BLOB};
  return script->request.object.stamp != 0 && is_within(&hotspot->blob, address);
}

static __always_inline __u64 check_of_hotspot_block(const struct script_walk* script, __u64 block) {
  return mix(script->request.process + block, script->request.object.stamp);
}

// As find_hotspot_blob(), if a memo has the block. That only saves the search: the header is read
// in every walk, and must be in use with the stamp that it had.
static __always_inline bool recall_hotspot_blob(struct script_walk* script,
                                                struct hotspot_walk* hotspot, __u64 address) {
  const __u64 segment = address >> hotspot_layout_of(script)->segment_bits;
  const struct script_memo* memo = script_memo(script, segment);
  if (!memo || memo->words[1] != segment) return false;
  const __u64 block = memo->words[0];
  return copy_hotspot_block(script, hotspot, block, address) &&
         memo->check == check_of_hotspot_block(script, block);
}

// Sets `blob`, its header and `request.object`. Returns 0 if no blob holds the address.
__noinline int find_hotspot_blob(__u32 place, __u64 address) {
  struct hotspot_walk* hotspot = hotspot_walk_at(place);
  struct script_walk* script = script_walk_at(place);
  if (!hotspot || !script) return 0;
  const __u64 block = find_hotspot_block(place, address);
  if (block == 0 || !copy_hotspot_block(script, hotspot, block, address)) return 0;
  const __u64 segment = address >> hotspot_layout_of(script)->segment_bits;
  struct script_memo* memo = script_memo(script, segment);
  if (memo) *memo = (struct script_memo){check_of_hotspot_block(script, block), {block, segment}};
  return 1;
}

// Sets `method`. Returns 0 if the address is no method's.
__noinline int read_hotspot_method(__u32 place, __u64 address) {
  struct hotspot_walk* hotspot = hotspot_walk_at(place);
  const struct script_walk* script = script_walk_at(place);
  if (!hotspot || !script) return 0;
  return hotspot_find_method(hotspot_layout_of(script), &hotspot->reader, address,
                             &hotspot->method);
}

// Apart from the reading, since the two together take too much of the BPF stack.
__noinline __u64 stamp_hotspot_method(__u32 place) {
  struct hotspot_walk* hotspot = hotspot_walk_at(place);
  const struct script_walk* script = script_walk_at(place);
  if (!hotspot || !script) return 0;
  return hotspot_method_stamp(hotspot_layout_of(script), &hotspot->reader, &hotspot->method);
}

// Sets `request.object` and the method's code, for the frame in `interpreted`. Returns 0 if that is
// no method's frame.
//
// A stamp takes many reads, so it is kept until the next collection starts. A class that runs after
// that moment is reachable, and only a later collection can unload it. Redefinition frees methods
// at any time, but gives the class another `cache`.
__noinline int find_hotspot_method(__u32 place) {
  struct hotspot_walk* hotspot = hotspot_walk_at(place);
  struct script_walk* script = script_walk_at(place);
  if (!hotspot || !script) return 0;
  const struct hotspot_interpreted_frame* slots = &hotspot->interpreted;
  if (!hotspot->has_epoch) {
    const __u64 count_at = hotspot_layout_of(script)->collections;
    hotspot->epoch =
        count_at ? (__u32)hotspot_word_at(&hotspot->reader, count_at) : bpf_ktime_get_ns();
    hotspot->has_epoch = 1;
  }
  struct script_memo* memo = script_memo(script, slots->method);
  if (!memo) return 0;
  const __u64 key = mix(mix(mix(script->request.process, slots->method), slots->cache),
                        slots->mirror + (hotspot->epoch << 32));
  __u64 stamp = memo->words[0];
  __u64 code = memo->words[1];
  PIN(stamp);
  PIN(code);
  if (memo->check != mix(key + stamp, code)) {
    if (!read_hotspot_method(place, slots->method)) return 0;
    if (slots->cache != 0 && slots->cache != hotspot->method.cache) return 0;
    stamp = stamp_hotspot_method(place);
    if (WALK_WILL_RESTART) return 0;
    code = hotspot->method.code | hotspot->method.code_size << HOTSPOT_ADDRESS_BITS;
    *memo = (struct script_memo){mix(key + stamp, code), {stamp, code}};
  }
  hotspot->method.code = code & ((1ULL << HOTSPOT_ADDRESS_BITS) - 1);
  hotspot->method.code_size = code >> HOTSPOT_ADDRESS_BITS;
  script->request.object =
      (struct script_object){.address = slots->method, .stamp = stamp, .kind = HOTSPOT_METHOD};
  return 1;
}
