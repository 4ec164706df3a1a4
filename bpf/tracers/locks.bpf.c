// Times each wait for a kernel lock, from contention_begin to contention_end.
//
// The stack is taken as a wait begins. At its end the lock is held, so any work there would make
// every other waiter wait longer. These programs can run inside the locks of BPF's own maps, so the
// wait for a spinning lock touches only arrays.
#include "bpf/tracers/locks.h"
#include "bpf/arch/arch.bpf.h"
#include "bpf/common/system_calls.bpf.h"
#include "bpf/tracers/budget.bpf.h"
#include "bpf/tracers/lock_names.bpf.h"

// A wait that lasts this long is never thinned.
#define LONG_WAIT_NS 1000000
// A task, a soft interrupt, a hard interrupt and an NMI can each spin.
#define SPINNERS 4
// No sleeping lock is smaller, and the lock of its queue lies within as many bytes.
#define SLEEPING_LOCK_BYTES 24
#define READ_WRITE_SPINLOCK_BYTES 8

struct wait_head {
  __u64 lock;  // 0 in a free slot
  __u64 since;
  __u64 task;
  __u64 hash;  // 0 if the wait has no site
  __u64 flags;
};

// The site comes first, as hash_draft() needs.
struct lock_wait {
  struct lock_site site;
  __u64 frames[LOCK_KERNEL_DEPTH];
  struct wait_head head;
};

_Static_assert(sizeof(struct lock_wait) <= sizeof(struct trace_table_site), "a draft holds a wait");

CPU_ARRAY(spinners, struct lock_wait, SPINNERS);
HASH_MAP(sleepers, __u64, struct lock_wait);  // by task

struct mutex_waiter {
  void* task;
} RELOCATED;

struct mutex___listed {
  struct lock___any wait_list;
} RELOCATED;

struct mutex___pointed {
  void* first_waiter;
} RELOCATED;

static __always_inline bool is_first_waiter(__u64 mutex, __u64 task) {
  __u64 first = 0;
  if (HAS(mutex___listed, wait_list)) {
    first = WORD_OF(mutex, mutex___listed, wait_list);
  } else if (HAS(mutex___pointed, first_waiter)) {
    first = WORD_OF(mutex, mutex___pointed, first_waiter);
  } else {
    return true;
  }
  return first != 0 && WORD_OF(first, mutex_waiter, task) == task;
}

static __always_inline bool spins(__u32 flags) {
  return flags & CONTENTION_SPIN && !(flags & CONTENTION_MUTEX);
}

// Whether a beginning is part of a wait that is under way. A lock's slow path takes the lock of its
// own queue. A mutex's waiter begins again as it goes to sleep, and whenever it wakes as the first
// in line. Anything else at the same address follows a wait whose end was skipped.
static __always_inline bool goes_on(const struct wait_head* wait, __u64 lock, __u32 flags) {
  if (wait->flags == CONTENTION_SPIN) return false;
  if (lock != wait->lock) {
    return lock - wait->lock <
           (spins(wait->flags) ? READ_WRITE_SPINLOCK_BYTES : SLEEPING_LOCK_BYTES);
  }
  return flags & CONTENTION_MUTEX &&
         (flags == CONTENTION_MUTEX || is_first_waiter(lock, wait->task));
}

static __always_inline __u64 words_of_wait(const struct lock_wait* wait) {
  return WORDS_OF(wait->site) + wait->site.kernel_depth;
}

// Fills in all of a lane's draft but its frames and its holder.
__noinline int describe_lock(__u32 lane, __u64 lock, __u32 flags) {
  struct lock_site* site = cpu_element(drafts, lane);
  if (!site) return 0;
  struct task_struct* task = current_task();
  *site = (struct lock_site){.flags = flags, .system_call = system_call_of(task)};
  describe_task(task, &site->thread);
  note_work_queue(task, &site->thread);
  const bool reads_or_writes = flags & (CONTENTION_READ | CONTENTION_WRITE);
  // With PREEMPT_RT, a spinlock is one that sleeps.
  if (flags == CONTENTION_SPIN || flags == CONTENTION_RT) {
    site->known = recognise_spinlock(lock);
  } else if (reads_or_writes && !(flags & (CONTENTION_SPIN | CONTENTION_PER_CPU))) {
    site->known = recognise_semaphore(lock);
  }
  if (site->known == KNOWN_NONE && may_have_symbol(lock)) {
    name_static_lock(lane, lock, site->symbol);
  }
  return 0;
}

// Returns the site's hash.
static __always_inline __u64 take_stack(void* ctx, __u32 lane, struct lock_wait* wait) {
  const long bytes = bpf_get_stack(ctx, wait->frames, sizeof(wait->frames), 0);
  wait->site.kernel_depth = bytes > 0 ? bytes / sizeof(__u64) : 0;
  return hash_draft(lane, words_of_wait(wait), code_generation()) | 1;
}

// The slot for a new spinner, or SPINNERS if its wait is part of another. A spinner cannot leave
// its CPU, so a slot of another task is left over from a wait whose end was skipped.
__noinline __u32 slot_for(__u64 lock, __u32 flags, __u64 task) {
  __u32 oldest = 0;
  __u64 earliest = ~0ULL;
  for (__u32 slot = 0; slot < SPINNERS; slot++) {
    const struct lock_wait* wait = cpu_element(spinners, slot);
    if (!wait) break;
    if (wait->head.lock == 0 || wait->head.lock == lock || wait->head.task != task) return slot;
    if (goes_on(&wait->head, lock, flags)) return SPINNERS;
    if (wait->head.since < earliest) {
      earliest = wait->head.since;
      oldest = slot;
    }
  }
  return oldest;
}

SEC("raw_tp/contention_begin")
int BPF_PROG(kheat_lock_begin, __u64 lock, __u32 flags) {
  if (control.epoch == 0 || !is_recorded(current_task())) return 0;
  const __u64 task = bpf_get_current_task();
  const struct lock_wait* outer = bpf_map_lookup_elem(&sleepers, &task);
  if (outer && goes_on(&outer->head, lock, flags)) return 0;
  const __u32 slot = spins(flags) ? slot_for(lock, flags, task) : 0;
  struct lock_wait* wait = cpu_element(drafts, BEGIN_LANE);
  struct trace_table_run run;
  if (slot >= SPINNERS || !wait || !begin_run(&run, BEGIN_LANE, bpf_ktime_get_ns())) return 0;

  wait->head = (struct wait_head){.lock = lock, .since = run.now, .task = task, .flags = flags};
  const int thinning = draw_thinning(run.lane);
  if (thinning != NOT_RECORDED) {
    describe_lock(BEGIN_LANE, lock, flags);
    describe_holder(lock, &wait->site);
    wait->site.thinning = thinning;
    wait->head.hash = take_stack(ctx, BEGIN_LANE, wait);
  }
  if (spins(flags)) {
    struct lock_wait* kept = cpu_element(spinners, slot);
    __u64 bytes = words_of_wait(wait) * sizeof(__u64);
    PIN(bytes);
    if (kept && thinning != NOT_RECORDED && bytes <= sizeof(*kept)) {
      bpf_probe_read_kernel(kept, bytes, wait);
    }
    if (kept) kept->head = wait->head;
  } else if (bpf_map_update_elem(&sleepers, &task, wait, BPF_ANY) != 0) {
    run.lane->lost++;
  }
  if (thinning != NOT_RECORDED) pay_for_time(run.lane, run.now);
  end_run(&run);
  return 0;
}

static __always_inline void record(const struct trace_table_run* run, const struct lock_wait* wait,
                                   __u64 hash, __u64 duration) {
  if (tally(run, hash, duration, duration)) return;
  tally_new(run, hash, wait, words_of_wait(wait), duration, duration);
  struct trace_table_lane* payer = own_lane(BEGIN_LANE);
  if (payer) pay_for_room(payer, run->part, words_of_wait(wait));
}

static __always_inline void end_wait(void* ctx, struct lock_wait* wait) {
  struct trace_table_run run;
  if (!begin_run(&run, END_LANE, bpf_ktime_get_ns())) return;
  const __u64 duration = run.now - wait->head.since;
  __u64 hash = wait->head.hash;
  if (duration >= LONG_WAIT_NS && hash == 0) {
    // Its holder is not known any more.
    describe_lock(END_LANE, wait->head.lock, wait->head.flags);
    wait = cpu_element(drafts, END_LANE);
    if (wait) hash = take_stack(ctx, END_LANE, wait);
  } else if (duration >= LONG_WAIT_NS && wait->site.thinning != 0) {
    wait->site.thinning = 0;
    hash = mix(hash, 1);
  }
  if (wait && hash != 0) record(&run, wait, hash, duration);
  end_run(&run);
}

__noinline __u32 slot_of(__u64 lock, __u64 task) {
  for (__u32 slot = 0; slot < SPINNERS; slot++) {
    const struct lock_wait* wait = cpu_element(spinners, slot);
    if (!wait || wait->head.lock == 0) break;
    if (wait->head.lock == lock && wait->head.task == task) return slot;
  }
  return SPINNERS;
}

SEC("raw_tp/contention_end")
int BPF_PROG(kheat_lock_end, __u64 lock) {
  const __u64 task = bpf_get_current_task();
  const __u32 slot = slot_of(lock, task);
  struct lock_wait* wait =
      slot < SPINNERS ? cpu_element(spinners, slot) : bpf_map_lookup_elem(&sleepers, &task);
  if (!wait || wait->head.lock != lock) return 0;
  end_wait(ctx, wait);
  wait->head.lock = 0;
  if (slot >= SPINNERS) bpf_map_delete_elem(&sleepers, &task);
  return 0;
}
