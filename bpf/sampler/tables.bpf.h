// The sampler's tables of rows and stacks, and the index that finds an entry again.
#pragma once

#include "bpf/common/places.bpf.h"
#include "bpf/sampler/control.bpf.h"
#include "bpf/unwind/user_stack.bpf.h"

#define INDEX_PROBES 4
#define MOST_CHUNKS (USER_STACK_DEPTH / CHUNK_FRAMES)
_Static_assert(USER_STACK_DEPTH >= KERNEL_STACK_DEPTH, "a user stack is the deeper kind");

// Room for the deepest stack of either kind.
struct stack_frames {
  struct stack_chunk chunks[MOST_CHUNKS];
};

// The sample in the making, which is too large for the BPF stack. The walker has its user stack.
struct sample_scratch {
  struct sample_row row;
  struct stack_frames kernel __attribute__((aligned(64)));
};

CPU_ARRAY(scratch, struct sample_scratch, 1);

enum stack_kind { KERNEL_STACK, USER_STACK };

static __always_inline const struct stack_frames* stack_at(__u32 place, enum stack_kind kind) {
  if (kind == USER_STACK) {
    const struct user_walk* walk = walk_at(place);
    if (!walk) return 0;
    PIN(walk);
    return (const void*)walk->stack.frames;
  }
  const struct sample_scratch* sample = element_at(scratch, place, 0);
  if (!sample) return 0;
  PIN(sample);
  return &sample->kernel;
}

const volatile struct sampler_settings settings = {};

SHARED_ARRAY(tallies, struct sampler_tally);
SHARED_ARRAY(rows, struct sample_row);
SHARED_ARRAY(chunks, struct stack_chunk);
SHARED_ARRAY(slots, struct index_slot);

static __always_inline __u32 slot_number(__u32 place, __u64 hash, __u32 probe) {
  return place * settings.slots + (((hash >> 32) + probe) & (settings.slots - 1));
}

static __always_inline void prefetch_slot(__u32 place, __u64 hash) {
  prefetch(element(&slots, slot_number(place, hash, 0)), 1);
}

// The helpers below are global functions, which the verifier checks once and not once per path.

// The slot that holds `hash`, or else a slot to put it in. If every probed slot is taken, the last
// is returned, to be overwritten. That slot's old entry stays in its table, and is stored a second
// time if it recurs.
__noinline __u32 find_slot(__u32 place, __u64 hash, __u32 epoch) {
  __u32 at = 0;
  for (__u32 probe = 0; probe < INDEX_PROBES; probe++) {
    at = slot_number(place, hash, probe);
    const struct index_slot* slot = element(&slots, at);
    if (!slot || slot->epoch != epoch || slot->hash == hash) break;
  }
  return at;
}

__noinline __u64 hash_stack(__u32 place, enum stack_kind kind, __u32 depth) {
  const struct stack_frames* stack = stack_at(place, kind);
  if (!stack) return 0;
  __u64 hash = mix(settings.seed, depth);
  const __u64* frames = (const __u64*)stack;
#pragma nounroll
  for (__u32 i = 0; i < USER_STACK_DEPTH && i < depth; i++) hash = mix(hash, frames[i]);
  return hash;
}

__noinline int copy_stack(__u32 place, enum stack_kind kind, __u32 count, __u32 first) {
  const struct stack_frames* stack = stack_at(place, kind);
  if (!stack) return 0;
  for (__u32 chunk = 0; chunk < MOST_CHUNKS && chunk < count; chunk++) {
    struct stack_chunk* into = element(&chunks, first + chunk);
    if (!into) break;
    *into = stack->chunks[chunk];
  }
  return 0;
}

// One CPU's share of the generation in use.
struct table_part {
  __u32 place;
  __u32 epoch;
  __u32 number;
  struct sampler_tally* tally;
};

// Stores the stack, unless it is stored already, and returns its first chunk. -1 if storing it
// would take the part past `limit` chunks.
static __always_inline long store_stack(const struct table_part* part, enum stack_kind kind,
                                        __u32 depth, __u64 hash, __u32 limit) {
  if (depth == 0) return 0;
  struct index_slot* slot = element(&slots, find_slot(part->place, hash, part->epoch));
  if (!slot) return -1;
  if (slot->epoch == part->epoch && slot->hash == hash) return slot->entry;

  const __u32 first = part->tally->chunks_used;
  const __u32 count = (depth + CHUNK_FRAMES - 1) / CHUNK_FRAMES;
  if (first + count > limit) return -1;
  copy_stack(part->place, kind, count, part->number * settings.chunks + first);
  part->tally->chunks_used = first + count;
  *slot = (struct index_slot){.hash = hash, .epoch = part->epoch, .entry = first};
  return first;
}
