// Walks the current task's user stack, whether the sample hit user or kernel code.
//
// The walk is a bounded loop over global functions, which the verifier checks once each. It
// allows calls 8 deep, and the way down to maple_child() takes 7.
#pragma once

#include "bpf/arch/arch.bpf.h"
#include "bpf/common/places.bpf.h"
#include "bpf/unwind/mappings.bpf.h"
#include "bpf/unwind/table_maps.bpf.h"
#include "bpf/unwind/user_stack.h"

// Most stacks go back and forth between a few files.
#define REMEMBERED_MAPPINGS 8
// The size of the cache of unwind rules. Return addresses and system call sites recur, even between
// processes, and searching a table takes a dozen calls and cache misses.
#define REMEMBERED_RULES 256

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
  // Identifies the address space, and its version, in which `mappings` were found. This CPU's next
  // walk reuses them if it is in the same one.
  __u64 address_space;
  __u64 current;  // the index of the last frame's mapping
  struct user_stack stack;
  struct code_mapping mappings[REMEMBERED_MAPPINGS];
  struct remembered_rule rules[REMEMBERED_RULES];
};

CPU_ARRAY(walks, struct user_walk, 1);

static __always_inline struct user_walk* walk_at(__u32 place) {
  return element_at(walks, place, 0);
}

// Returns the index in `mappings` of the one that holds the address, or -1 if it is not code.
__noinline int mapping_of_address(__u32 place, __u64 address) {
  struct user_walk* walk = walk_at(place);
  struct mapping_search* search = element_at(searches, place, 0);
  if (!walk || !search) return -1;
#pragma unroll
  for (int i = 0; i < REMEMBERED_MAPPINGS; i++) {
    if (address >= walk->mappings[i].start && address < walk->mappings[i].end) return i;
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
  if (!slot) send_user_request(mapping, address, key);
}

static __always_inline struct code_mapping* current_mapping(struct user_walk* walk) {
  return &walk->mappings[walk->current % REMEMBERED_MAPPINGS];
}

static __always_inline struct remembered_rule* place_of_rule(struct user_walk* walk,
                                                             __u64 file_offset) {
  __u64 hash = mix(0, file_offset) >> 32;
  PIN(hash);
  return &walk->rules[hash % REMEMBERED_RULES];
}

// Sets the frame's rule, if the address is in the last frame's file and was met before.
static __always_inline bool recall_rule(struct user_walk* walk, struct user_frame* frame,
                                        __u64 address) {
  const struct code_mapping* mapping = current_mapping(walk);
  if (address < mapping->start || address >= mapping->end) return false;
  const __u64 file_offset = address - mapping->bias;
  const struct remembered_rule* known = place_of_rule(walk, file_offset);
  if (known->file_key == 0 || known->file_key != mapping->file_key ||
      known->file_offset != file_offset) {
    return false;
  }
  frame->rule = known->rule;
  return true;
}

// Sets `current` and the frame's rule for an address. Returns WALK_GOES_ON, or why there is none.
__noinline int choose_rule(__u32 place, __u64 address) {
  struct user_walk* walk = walk_at(place);
  struct user_frame* frame = frame_at(place);
  if (!walk || !frame) return USER_STACK_NO_RULE;
  const int index = mapping_of_address(place, address);
  if (index < 0) return USER_STACK_NOT_CODE;
  walk->current = index;
  if (recall_rule(walk, frame, address)) return WALK_GOES_ON;
  struct code_mapping* mapping = current_mapping(walk);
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
    rule_from_code(frame);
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

// Records the current frame and moves to its caller's. Returns WALK_GOES_ON, or why it cannot.
__noinline int walk_one_frame(__u32 place) {
  struct user_walk* walk = walk_at(place);
  struct user_frame* frame = frame_at(place);
  if (!walk || !frame) return USER_STACK_NO_RULE;
  struct user_stack* stack = &walk->stack;
  const __u64 address = frame->interrupted ? frame->pc : frame->pc - 1;
  const int failure =
      recall_rule(walk, frame, address) ? WALK_GOES_ON : choose_rule(place, address);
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
      return step_by_rule(place);
  }
}

static __always_inline int walk_frames(__u32 place) {
  for (int i = 0; i < USER_STACK_DEPTH; i++) {
    const int end = walk_one_frame(place);
    if (end != WALK_GOES_ON) return end;
  }
  return USER_STACK_TOO_DEEP;
}

// Returns 0 if the kernel is to walk the stack instead.
__noinline int walk_with_tables(__u32 place) {
  const struct user_walk_settings* chosen = element(&unwind_settings, 0);
  struct user_walk* walk = walk_at(place);
  struct user_frame* frame = frame_at(place);
  struct mapping_search* search = element_at(searches, place, 0);
  if (!chosen || !walk || !frame || !search) return 0;
  struct user_stack* stack = &walk->stack;
  struct task_struct* task = current_task();
  frame->place = place;
  const struct mm_struct___walker* mm = (void*)FIELD(task, mm);
  stack->depth = 0;
  stack->end = USER_STACK_NONE;
  // In the middle of an exec the registers are still those of the program that is gone.
  if (FIELD(mm, start_code) == 0 || !start_at_user_registers(task, frame)) return 1;
  // The daemon writes the settings once, and this CPU may see their fields change in any order.
  search->page_bits = chosen->page_bits;
  frame->code_address_mask = chosen->code_address_mask;
  const bool is_set_up = search->page_bits != 0 && frame->code_address_mask != 0;
  if (chosen->mode == USER_WALK_BY_KERNEL || !is_set_up || !is_native(frame)) return 0;
  frame->block_at = NO_STACK_BLOCK;
  // Near its end, an exec has mapped the new program and has yet to replace the registers.
  if (!step_back_onto_system_call(frame) && is_in_exec(frame) &&
      frame->registers[UNWIND_SP] != FIELD(FIELD(task, mm), start_stack)) {
    return 1;
  }

  walk->mode = chosen->mode;
  walk->number++;
  walk->epoch = 0;
  const __u64 started = FIELD(FIELD(task, group_leader), start_time);
  walk->is_old_process = started < chosen->daemon_started;
  const __u64 version = mappings_version(mm);
  begin_searches(search, mm);
  const __u64 space =
      mix(mix(mix(mix(0, started), FIELD(task, self_exec_id)), search->mm), version);
  if (version == 0 || space != walk->address_space) {
#pragma unroll
    for (int i = 0; i < REMEMBERED_MAPPINGS; i++) walk->mappings[i].end = 0;
  }
  walk->address_space = space;
  stack->mapping_checksum = MAPPING_CHECKSUM_VALID;
  stack->end = walk_frames(place);
  stack->epoch = walk->epoch;
  return 1;
}

// Called only for tasks that have a user side. `stack` is that of the place's walk.
static __always_inline void walk_user_stack(struct bpf_perf_event_data* ctx,
                                            struct task_struct* task, __u32 place,
                                            struct user_stack* stack) {
  if (!is_user_state_current(ctx, task)) {
    stack->depth = 0;
    stack->end = USER_STACK_IN_ENTRY;
    return;
  }
  if (walk_with_tables(place)) return;
  const long bytes = bpf_get_stack(ctx, stack->frames, sizeof(stack->frames), BPF_F_USER_STACK);
  stack->depth = bytes > 0 ? bytes / sizeof(__u64) : 0;
  stack->end = USER_STACK_FRAME_POINTERS;
  stack->epoch = FIELD(FIELD(task, mm), exec_vm);
}
