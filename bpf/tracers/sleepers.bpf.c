// Walks the user stacks of waiting threads that have none, or one that can be bettered: the wait
// began before tracing, followed brief waits, or came before a table or the process's runtime was
// known.
//
// Copying another task's memory takes its mmap_lock, and may wait for a page. Hung threads are what
// this is for, so it stays away from a lock that a writer holds or wants, and from pages that a
// server would have to supply.
#define WALKS_USER_STACKS

#include "bpf/sampler/sampler.h"
#include "bpf/tracers/sleeper_memory.bpf.h"
// The walker comes second.
#include "bpf/tracers/tracer_walk.bpf.h"
#include "bpf/tracers/waiter.bpf.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

#define NEVER (~0ULL)
#define PLACE 0

#define VM_UFFD_MISSING 0x200
#define VM_PFNMAP 0x400
#define VM_IO 0x4000
#define RWSEM_WRITER_OR_WAITERS 3
#define FS_REQUIRES_DEV 1
#define FUSE_MAGIC 0x65735546
#define TMPFS_MAGIC 0x01021994
#define ZFS_MAGIC 0x2fc12fc1

struct rw_semaphore___locked {
  struct {
    __s64 counter;
  } count;
  struct {
    struct {
      int counter;
    } readers;
  } rwbase;  // on PREEMPT_RT
} RELOCATED;

struct mm_struct___locked {
  struct rw_semaphore___locked mmap_lock;
} RELOCATED;

struct vm_area_struct___written {
  void* anon_vma;
} RELOCATED;

struct file_system_type___local {
  int fs_flags;
} RELOCATED;

struct super_block___local {
  struct file_system_type___local* s_type;
  unsigned long s_magic;
} RELOCATED;

// The daemon sets these.
volatile __u64 threshold = 0;
volatile __u64 is_stopping = 0;

static struct {
  struct sleeper_stack head;
  __u64 frames[USER_STACK_DEPTH];
} record;

__noinline int is_mmap_lock_free(void) {
  const struct mm_struct___locked* mm = (void*)FIELD(current_task(), mm);
  if (bpf_core_field_exists(mm->mmap_lock.rwbase)) {
    return BPF_CORE_READ(mm, mmap_lock.rwbase.readers.counter) < 0;
  }
  return !(BPF_CORE_READ(mm, mmap_lock.count.counter) & RWSEM_WRITER_OR_WAITERS);
}

// Whether the address is in plain memory or in a local file. A walk has begun the search.
// Optimised for speed, the search's loop has no closing jump, and Linux 6.1's verifier wants one.
__attribute__((minsize)) __noinline int is_local_memory(__u64 address) {
  struct mapping_search* search = element_at(searches, PLACE, 0);
  if (!search) return 0;
  search->address = address;
  const struct vm_area_struct___walker* area = (void*)find_area(PLACE, search);
  if (!area || address < BPF_CORE_READ(area, vm_start) || address >= BPF_CORE_READ(area, vm_end) ||
      BPF_CORE_READ(area, vm_flags) & (VM_UFFD_MISSING | VM_PFNMAP | VM_IO)) {
    return 0;
  }
  const struct file___walker* file = BPF_CORE_READ(area, vm_file);
  // A runtime keeps its state in its program's data, whose pages it has made its own by writing.
  if (!file || BPF_CORE_READ((const struct vm_area_struct___written*)area, anon_vma)) return 1;
  const struct super_block___local* system = BPF_CORE_READ(file, f_inode, i_sb);
  const __u64 magic = BPF_CORE_READ(system, s_magic);
  if (magic == TMPFS_MAGIC || magic == ZFS_MAGIC) return 1;
  return magic != FUSE_MAGIC && BPF_CORE_READ(system, s_type, fs_flags) & FS_REQUIRES_DEV;
}

static __always_inline bool has_room_for_copies(void) {
  return sleeper.pages_used + 2 <= COPIED_PAGES;
}

// Returns how many bytes to copy for the read that the last walk missed: 0 if they are refused, and
// -1 if there is to be no further walk.
__noinline long bytes_to_copy(void) {
  if (!sleeper.has_missed || !has_room_for_copies() || !is_mmap_lock_free()) return -1;
  const struct page_range* range = &sleeper.wanted;
  if (range->last - range->first > COPIED_PAGE_BYTES || !is_local_memory(range->first)) return 0;
  if (range->last == range->first) return COPIED_PAGE_BYTES;
  return is_local_memory(range->last) ? 2 * COPIED_PAGE_BYTES : 0;
}

// Gives the next walk the copy that was just made, or has the read fail for good.
__noinline int note_copy(__u64 bytes, long failure) {
  const __u64 at = sleeper.copies_at + sleeper.pages_used * COPIED_PAGE_BYTES;
  const __u64 copy = bytes > 0 && !failure ? at : 0;
  __u64 index = sleeper.ranges_used++;
  PIN(index);
  sleeper.ranges[index % COPIED_PAGES] = sleeper.wanted;
  bpf_map_update_elem(&copied_ranges, &sleeper.wanted, &copy, BPF_ANY);
  sleeper.pages_used += bytes > COPIED_PAGE_BYTES ? 2 : 1;
  sleeper.has_missed = false;
  return 0;
}

// Leaves the stack in the place's walk. False if the walker is not for this task, or its memory is
// locked. The verifier follows each round of the loop, so the work is in global functions.
static __always_inline bool walk_sleeper(struct task_struct* task) {
  for (int round = 0; round < COPIED_PAGES; round++) {
    if (!walk_for_tracer(PLACE)) return false;
    __u64 bytes = bytes_to_copy();
    PIN(bytes);
    if (bytes > 2 * COPIED_PAGE_BYTES) break;
    __u64 index = sleeper.pages_used;
    PIN(index);
    note_copy(bytes, bpf_copy_from_user_task(page_copies[index % COPIED_PAGES], bytes,
                                             (void*)sleeper.wanted.first, task, 0));
  }
  return !sleeper.has_missed || !has_room_for_copies();
}

// Whether a walk now may find more than the last one of this wait.
static __always_inline bool is_due(const struct waiter* waiter, __u64 since, __u64 now) {
  const bool is_walked_here = waiter->sleeper.since == since;
  if (is_walked_here) {
    if (now >= waiter->sleeper.due) return true;
  } else if (waiter->user.summary.end <= USER_STACK_FRAME_POINTERS ||
             waiter->user.summary.end == USER_STACK_NO_TABLE ||
             waiter->user.summary.end == USER_STACK_NO_ROOM) {
    return true;
  }
  const __u64 runtime = is_walked_here ? waiter->sleeper.runtime : waiter->user.runtime;
  return runtime == RUNTIME_NONE && begin_script_walk(PLACE) != RUNTIME_NONE;
}

SEC("iter.s/task")
int kheat_sleepers(struct bpf_iter__task* ctx) {
  struct task_struct* task = ctx->task;
  if (!task || is_stopping || !has_user_side(task) || is_on_cpu(task)) return 0;
  order_loads();  // so that all is seen that was written as the task left its CPU
  struct waiter* waiter = known_waiter(task);
  if (!waiter) return 0;
  const __u64 since = *(volatile __u64*)&waiter->since;
  const __u64 now = bpf_ktime_get_ns();
  if (since == 0 || now <= since + threshold) return 0;
  begin_sleeper(task);
  if (!is_due(waiter, since, now) || !walk_sleeper(task)) return 0;
  order_loads();
  // If the thread has run meanwhile, the copies may be of different stacks.
  const struct user_walk* walk = walk_at(PLACE);
  if (!walk || is_on_cpu(task) || *(volatile __u64*)&waiter->since != since) return 0;

  const struct user_stack* stack = &walk->stack;
  __u64 depth = stack->depth;
  PIN(depth);
  if (depth > USER_STACK_DEPTH) return 0;
  // The thread's own walk may have got further, through pages that are refused here.
  const bool is_better = stack->end == USER_STACK_WHOLE || depth >= waiter->user.depth;
  if (depth > 0 && is_better) {
    record.head = (struct sleeper_stack){since, task->pid, depth, summary_of(stack)};
    bpf_probe_read_kernel(record.frames, depth * sizeof(__u64), stack->frames);
    // When the reader's buffer is full, the kernel shows the same task again.
    const __u32 bytes = sizeof(record.head) + depth * sizeof(__u64);
    if (bpf_seq_write(ctx->meta->seq, &record, bytes) != 0) return 0;
  }
  // What the walk asked for may never come, so the pauses grow with the wait.
  const bool has_asked = stack->end == USER_STACK_NO_TABLE || sleeper.has_lost_request;
  waiter->sleeper.runtime = runtime_of_walk(PLACE);
  waiter->sleeper.due = has_asked ? now + (now - since) / 4 : NEVER;
  waiter->sleeper.since = since;
  return 0;
}
