// The state of a walk, and its step from a frame of machine code to the caller.
#pragma once

#include "bpf/arch/arch.bpf.h"
#include "bpf/common/places.bpf.h"
#include "bpf/unwind/go_stacks.bpf.h"
#include "bpf/unwind/mappings.bpf.h"
#include "bpf/unwind/table_maps.bpf.h"
#include "bpf/unwind/uprobes.bpf.h"
#include "bpf/unwind/user_stack.h"

// Most stacks go back and forth between a few files.
#define REMEMBERED_MAPPINGS 8
// The size of the cache of unwind rules. Return addresses and system call sites recur, even between
// processes, and searching a table takes a dozen calls and cache misses.
#define REMEMBERED_RULES 256
// So many of the last walk's rules are prefetched for the next, which often has the same callers.
#define RECENT_RULES 8

struct user_stack {
  __u32 depth;
  __u32 end;  // enum user_stack_end
  // Samples that differ in this never share a row. It changes with the files behind the frames.
  __u64 epoch;
  __u32 mapping_checksum, inode_checksum;  // see MAPPING_CHECKSUM_COUNT
  // Leaf first; entries past `depth` may hold anything. Every entry but the first is like a return
  // address: subtract 1 to get an address in the frame's code.
  __u64 frames[USER_STACK_DEPTH];
};

// A file's key changes with its content, so this never goes out of date.
struct remembered_rule {
  __u64 file_key;
  __u64 file_offset;
  struct unwind_rule rule;
};

struct user_walk {
  __u32 mode;  // enum user_walk_mode
  __u32 searches;
  __u64 epoch;
  __u32 number;
  __u32 is_old_process;
  // Identifies the address space in which `mappings` were found. This CPU's next walk reuses them
  // if it is in the same one.
  __u64 address_space;
  __u64 version;                    // see mappings_version()
  __u64 current;                    // the index of the last frame's mapping
  __u64 previous;                   // and of the one that the walk was in before that
  __u8 recent_rules[RECENT_RULES];  // indexes into `rules`
  struct code_mapping mappings[REMEMBERED_MAPPINGS];
  struct user_stack stack;
  struct remembered_rule rules[REMEMBERED_RULES] __attribute__((aligned(64)));
};

CPU_ARRAY(walks, struct user_walk, 1);

static __always_inline struct user_walk* walk_at(__u32 place) {
  return element_at(walks, place, 0);
}

static __always_inline bool covers(const struct code_mapping* mapping, __u64 address) {
  return address >= mapping->start && address < mapping->end;
}

// Keeps the remembered mappings that a change of the address space has left alone. Most changes are
// to data.
__noinline int drop_changed_mappings(__u32 place) {
  struct user_walk* walk = walk_at(place);
  struct mapping_search* search = element_at(searches, place, 0);
  if (!walk || !search) return 0;
#pragma nounroll
  for (int i = 0; i < REMEMBERED_MAPPINGS; i++) {
    struct code_mapping* mapping = &walk->mappings[i];
    if (mapping->end != 0 && !is_unchanged(search, mapping)) mapping->end = 0;
  }
  return 0;
}

// Returns the index in `mappings` of the one that holds the address, or -1 if it is not code.
__noinline int mapping_of_address(__u32 place, __u64 address) {
  struct user_walk* walk = walk_at(place);
  struct mapping_search* search = element_at(searches, place, 0);
  if (!walk || !search) return -1;
#pragma unroll
  for (int i = 0; i < REMEMBERED_MAPPINGS; i++) {
    if (covers(&walk->mappings[i], address)) return i;
  }
  search->address = address;
  if (!find_code_mapping(place)) return -1;
  if (walk->is_old_process) send_user_request(&search->found, address, 0);
  walk->is_old_process = 0;
  const __u32 index = walk->searches++ % REMEMBERED_MAPPINGS;
  walk->mappings[index] = search->found;
  walk->mappings[index].walk = walk->number - 1;
  return index;
}

// Looks up the slot of the mapping's table, and asks the daemon if it has none. Each walk does so
// once for each mapping, since tables come and go between walks.
static __always_inline void enter_mapping(struct user_walk* walk, struct code_mapping* mapping,
                                          __u64 address) {
  const __u64 key = mapping->file_key;
  mapping->walk = walk->number;
  const __u32* slot = key != 0 ? slot_of_file(key) : 0;
  mapping->slot = slot ? *slot : (key != 0 ? USER_TABLE_MISSING : USER_TABLE_NONE);
  if (!slot || has_runtime(mapping)) send_user_request(mapping, address, slot ? 0 : key);
  if (has_runtime(mapping)) mapping->slot -= USER_TABLE_HAS_RUNTIME;
}

static __always_inline struct code_mapping* mapping_at(struct user_walk* walk, __u64 index) {
  PIN(index);
  return &walk->mappings[index % REMEMBERED_MAPPINGS];
}

static __always_inline struct code_mapping* current_mapping(struct user_walk* walk) {
  return mapping_at(walk, walk->current);
}

static __always_inline void make_current(struct user_walk* walk, __u64 index) {
  if (index == walk->current) return;
  walk->previous = walk->current;
  walk->current = index;
}

static __always_inline struct remembered_rule* place_of_rule(struct user_walk* walk,
                                                             __u64 file_offset) {
  __u64 hash = mix(0, file_offset) >> 32;
  PIN(hash);
  walk->recent_rules[walk->stack.depth % RECENT_RULES] = hash % REMEMBERED_RULES;
  return &walk->rules[hash % REMEMBERED_RULES];
}

// Sets the frame's rule, if the address is in the mapping and was met before.
static __always_inline bool recall_rule(struct user_walk* walk, struct user_frame* frame,
                                        const struct code_mapping* mapping, __u64 address) {
  if (!covers(mapping, address)) return false;
  const __u64 file_offset = address - mapping->bias;
  const struct remembered_rule* known = place_of_rule(walk, file_offset);
  if (known->file_key == 0 || known->file_key != mapping->file_key ||
      known->file_offset != file_offset) {
    return false;
  }
  frame->rule = known->rule;
  return true;
}

// The same for the last two mappings, between which most frames lie. It sets `current` too.
static __always_inline bool recall_rule_nearby(struct user_walk* walk, struct user_frame* frame,
                                               __u64 address) {
  const __u64 index = covers(current_mapping(walk), address) ? walk->current : walk->previous;
  if (!recall_rule(walk, frame, mapping_at(walk, index), address)) return false;
  make_current(walk, index);
  return true;
}

// A return probe's address is the very start of the page, which has no file.
static __always_inline bool may_be_in_probe_page(const struct user_walk* walk,
                                                 const struct user_frame* frame, __u64 index) {
  if (!frame->interrupted) return frame->pc % SMALLEST_PAGE == 0;
  PIN(index);
  return walk->mappings[index % REMEMBERED_MAPPINGS].file_key == 0;
}

// Sets `current` and the frame's rule for an address. Returns WALK_GOES_ON, or why there is none.
__noinline int choose_rule(__u32 place, __u64 address) {
  struct user_walk* walk = walk_at(place);
  struct user_frame* frame = frame_at(place);
  if (!walk || !frame) return USER_STACK_NO_RULE;
  int index = mapping_of_address(place, address);
  const int probed = may_be_in_probe_page(walk, frame, index) ? leave_probe_page(place) : 0;
  if (probed == LEFT_PROBE_PAGE) {
    address = frame->interrupted ? frame->pc : frame->pc - 1;
    index = mapping_of_address(place, address);
  }
  if (index < 0) return USER_STACK_NOT_CODE;
  make_current(walk, index);
  if (probed == LOST_IN_PROBE_PAGE) {
    frame->rule.kind = UNWIND_UNSUPPORTED;
    return WALK_GOES_ON;
  }
  struct code_mapping* mapping = current_mapping(walk);
  if (recall_rule(walk, frame, mapping, address)) return WALK_GOES_ON;
  if (mapping->walk != walk->number) enter_mapping(walk, mapping, address);
  const __u64 file_offset = address - mapping->bias;
  frame->rule.kind = UNWIND_NONE;
  // Compiled code whose table is not loaded ends the walk. Its frame pointer may be that of any
  // caller, or no frame pointer at all.
  if (walk->mode == USER_WALK_TABLES && mapping->slot != USER_TABLE_NONE &&
      !find_unwind_rule(place, mapping->slot, file_offset)) {
    return USER_STACK_NO_TABLE;
  }
  if (frame->rule.kind == UNWIND_NONE || frame->rule.kind == UNWIND_UNSUPPORTED) {
    rule_from_code(frame, walk->mode == USER_WALK_TABLES && mapping->slot == USER_TABLE_NONE);
  } else {
    *place_of_rule(walk, file_offset) =
        (struct remembered_rule){mapping->file_key, file_offset, frame->rule};
  }
  return WALK_GOES_ON;
}

static __always_inline void note_mapping(struct user_walk* walk, struct user_stack* stack) {
  const struct code_mapping* mapping = current_mapping(walk);
  const __u64 key = mapping->file_key;
  walk->epoch = mix(walk->epoch, key ? key + mapping->bias : 0);
  stack->mapping_checksum =
      (stack->mapping_checksum + (key ? mapping->bias + 1 : 0)) & ~mapping->mapping_checksum_waiver;
  stack->inode_checksum += mapping->inode;
}

// Takes back the frame that was recorded last.
static __always_inline void drop_native_frame(struct user_walk* walk) {
  const struct code_mapping* mapping = current_mapping(walk);
  walk->stack.depth--;
  walk->stack.mapping_checksum -= mapping->file_key ? mapping->bias + 1 : 0;
  walk->stack.inode_checksum -= mapping->inode;
}

// Records the current frame and moves to its caller's. Returns WALK_GOES_ON, or why it cannot.
__noinline int walk_one_frame(__u32 place) {
  struct user_walk* walk = walk_at(place);
  struct user_frame* frame = frame_at(place);
  if (!walk || !frame) return USER_STACK_NO_RULE;
  struct user_stack* stack = &walk->stack;
  const __u64 address = frame->interrupted ? frame->pc : frame->pc - 1;
  const int failure =
      recall_rule_nearby(walk, frame, address) ? WALK_GOES_ON : choose_rule(place, address);
  const __u32 depth = stack->depth;
  if (failure != USER_STACK_NOT_CODE) {
    note_mapping(walk, stack);
  } else if (depth > 0) {
    return failure;
  } else {
    stack->mapping_checksum = 0;
  }

  // A signal handler returns to the very start of its trampoline.
  const bool follows_no_call =
      frame->interrupted || (!failure && frame->rule.kind == UNWIND_SIGNAL);
  stack->frames[depth % USER_STACK_DEPTH] = frame->pc + (depth > 0 && follows_no_call);
  stack->depth = depth + 1;
  if (failure) return failure;

  switch (frame->rule.kind) {
    case UNWIND_ROOT:
      return USER_STACK_WHOLE;
    case UNWIND_NONE:
      return step_by_frame_pointer(place);
    case UNWIND_SIGNAL:
      return step_over_signal(place);
    case UNWIND_UNSUPPORTED:
      return USER_STACK_NO_RULE;
    default:
      return frame->rule.kind >= UNWIND_GO_C_CALL ? step_across_go_stacks(place)
                                                  : step_by_rule(place);
  }
}
