// Turns the walker of user stacks from the current task to one that is off its CPU. Include it
// before the walker.
//
// Only a program's main function holds the pointer to a task that bpf_copy_from_user_task() needs.
// So the walker reads from copies of pages. A read that finds no copy fails and notes its pages.
// The main function then copies those, and starts the walk again.
#pragma once

#include "bpf/arch/task_stack.bpf.h"
#include "bpf/common/maps.bpf.h"

// What one walk can read. A native stack takes one to three.
#define COPIED_PAGES 256
#define COPIED_PAGE_BYTES 4096ULL

// The pages of a read's first and last byte.
struct page_range {
  __u64 first, last;
};

struct sleeper_memory {
  __u64 task;
  __u64 pid_tgid;
  __u64 registers;
  __u64 copies_at;
  // The read that is under way, or else the first that found no copy.
  struct page_range wanted;
  __u64 offset;
  __u64 has_missed;
  __u64 has_lost_request;  // the daemon has not been sent the object behind a script frame
  __u64 pages_used;
  __u64 ranges_used;
  struct page_range ranges[COPIED_PAGES];  // the keys in `copied_ranges`
};

// One walk runs at a time.
static struct sleeper_memory sleeper;
static __u8 page_copies[COPIED_PAGES + 1][COPIED_PAGE_BYTES];  // the last is for the verifier

// The kernel's address of each range's copy, or 0 if it cannot be read.
DECLARE_MAP(copied_ranges, BPF_MAP_TYPE_HASH, 0, struct page_range, __u64, COPIED_PAGES);

// The walker leaves no room for another call, and little on the stack. So this is inline, and keeps
// its variables in `sleeper`.
static __always_inline long read_copy(void* to, __u32 size, const void* from) {
  if (!sleeper.has_missed) {
    sleeper.offset = (__u64)from % COPIED_PAGE_BYTES;
    sleeper.wanted.first = (__u64)from & -COPIED_PAGE_BYTES;
    sleeper.wanted.last = ((__u64)from + size - 1) & -COPIED_PAGE_BYTES;
  }
  const __u64* copy = bpf_map_lookup_elem(&copied_ranges, &sleeper.wanted);
  if (!copy) sleeper.has_missed = true;
  return bpf_probe_read_kernel(to, size, (const void*)(copy ? *copy + sleeper.offset : 0));
}

// An object's stamp means nothing once a read has failed for want of a copy.
static __always_inline long send_if_read_whole(void* ring, void* request, __u64 size, __u64 flags) {
  if (sleeper.has_missed) return -1;
  const long failure = bpf_ringbuf_output(ring, request, size, flags);
  sleeper.has_lost_request |= failure;
  return failure;
}

__noinline int forget_copies(void) {
  for (int i = 0; i < COPIED_PAGES && i < sleeper.ranges_used; i++) {
    bpf_map_delete_elem(&copied_ranges, &sleeper.ranges[i]);
  }
  sleeper.pages_used = sleeper.ranges_used = 0;
  return 0;
}

static __always_inline void begin_sleeper(struct task_struct* task) {
  sleeper.task = address_of(task);
  sleeper.pid_tgid = (__u64)task->tgid << 32 | task->pid;
  sleeper.registers = user_registers_of(task);
  sleeper.copies_at = address_of(page_copies);
  sleeper.has_missed = sleeper.has_lost_request = false;
  forget_copies();
}

// The walker passes Linux 5.10, where the current task is a bare address too.
#undef FIELD
#define FIELD(pointer, field)      \
  ({                               \
    __auto_type owner = (pointer); \
    BPF_CORE_READ(owner, field);   \
  })
#define current_task() ((struct task_struct*)sleeper.task)
#define bpf_get_current_task() (sleeper.task)
#define bpf_get_current_pid_tgid() (sleeper.pid_tgid)
#define user_registers_of(task) (sleeper.registers)
#define WALK_WILL_RESTART (sleeper.has_missed)
#define bpf_probe_read_user read_copy
#define bpf_ringbuf_output send_if_read_whole
// These would answer for the daemon's own thread.
#pragma GCC poison bpf_get_current_task_btf bpf_probe_read_user_str
