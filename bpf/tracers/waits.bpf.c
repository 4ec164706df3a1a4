// Times how long each thread is blocked and how long it waits for a CPU.
//
// A wait is recorded when the thread gets a CPU again. By then the wait's length is known and the
// kernel stack is still unchanged, so only long waits pay for a kernel stack. User memory can be
// read only while the thread is current, so the user stack is taken as the thread leaves the CPU.
// That is left out if the thread's last few waits were all brief. sleepers.bpf.c makes up for a
// missing stack if the wait lasts.
#define WALKS_USER_STACKS

#include "bpf/tracers/waits.h"
#include "bpf/arch/arch.bpf.h"
#include "bpf/common/system_calls.bpf.h"
#include "bpf/common/tasks.bpf.h"
#include "bpf/tracers/trace_table.bpf.h"
#include "bpf/tracers/waiter.bpf.h"
#include "bpf/tracers/waits_quota.bpf.h"
#include "bpf/tracers/waits_user.bpf.h"

#define BRIEF_WAITS_IN_A_ROW 4
#define MOST_WORDS (WORDS_OF(struct wait_site) + WAIT_KERNEL_DEPTH + USER_STACK_DEPTH)

_Static_assert(WORDS_OF(struct ongoing_wait) - WORDS_OF(struct wait_site) + MOST_WORDS <=
                   TRACE_TABLE_SITE_WORDS,
               "a draft holds any wait");

enum { SWITCH_LANE, WAKE_LANE, LISTING_LANE };

// Too large for the BPF stack.
__u64 blank_waiter[WORDS_OF(struct waiter)] = {};

static __always_inline struct waiter* new_waiter(const struct task_struct* task, __u32 lane) {
  if (task->pid == 0 || !is_recorded(task)) return 0;
  const __u64 key = key_of(task);
  bpf_map_update_elem(&threads, &key, blank_waiter, BPF_NOEXIST);
  struct waiter* waiter = bpf_map_lookup_elem(&threads, &key);
  if (waiter) return waiter;
  struct trace_table_lane* counters = own_lane(lane);
  if (counters) counters->lost++;
  return 0;
}

static __always_inline __u32 flags_of_sleep(const struct task_struct* task) {
  const __u32 state = state_of(task);
  const __u32 kthread = task->flags & PF_KTHREAD ? WAIT_IN_KTHREAD : 0;
  if (state & TASK_NOLOAD) return kthread ? kthread | WAIT_FOR_WORK : 0;
  if (!(state & TASK_UNINTERRUPTIBLE)) return kthread ? kthread | WAIT_FOR_WORK : 0;
  const bool for_io = BPF_CORE_READ_BITFIELD_PROBED(scheduled(task), in_iowait);
  return kthread | WAIT_UNINTERRUPTIBLE | (for_io ? WAIT_FOR_IO : 0);
}

// Fills in a site's thread and frames, for the wait that began at `since`.
static __always_inline void describe_wait(struct task_struct* task, const struct waiter* waiter,
                                          __u64 since, struct wait_site* site) {
  __u64* frames = (__u64*)(site + 1);
  describe_task(task, &site->thread);
  note_work_queue(task, &site->thread);
  site->system_call = system_call_of(task);
  const long bytes = bpf_get_task_stack(task, frames + 1, (WAIT_KERNEL_DEPTH - 1) * 8, 0);
  __u64 kernel = bytes > 0 ? (__u64)bytes / sizeof(__u64) + 1 : 0;
  PIN(kernel);
  if (kernel > WAIT_KERNEL_DEPTH) kernel = 0;
  frames[0] = kernel > 0 ? function_called_before(frames[1]) : 0;
  site->kernel_depth = kernel;
  site->sleeper_since = waiter->sleeper.since == since ? since : 0;
  describe_user_stack(task, &waiter->user, site, frames + kernel);
}

static __always_inline __u64 words_of_site(const struct wait_site* site) {
  return WORDS_OF(*site) + site->kernel_depth + site->user_depth;
}

// The last quarter of a part is kept for sites with few user frames, so that many distinct deep
// stacks cost frames before they cost waits.
static __always_inline void record_long(const struct trace_table_run* run, struct wait_site* site,
                                        __u64 user_epoch, __u64 duration, __u64 share) {
  __u64 hash = hash_draft(SWITCH_LANE, words_of_site(site), user_epoch);
  if (tally(run, hash, duration, share)) return;
  if (site->user_depth > CHUNK_FRAMES && is_nearly_full(run)) {
    site->user_depth = CHUNK_FRAMES;
    site->user = (struct walk_summary){.end = USER_STACK_NO_ROOM};
    hash = hash_draft(SWITCH_LANE, words_of_site(site), user_epoch);
    if (tally(run, hash, duration, share)) return;
  }
  tally_new(run, hash, site, words_of_site(site), duration, share);
}

static __always_inline void record_brief(const struct trace_table_run* run,
                                         const struct task_struct* task, __u32 flags,
                                         __u64 duration, __u64 share) {
  const __u64 hash = mix(mix(task->start_time, task->self_exec_id << 32 | task->pid), flags);
  if (tally(run, hash, duration, share)) return;
  struct wait_site* site = cpu_element(drafts, SWITCH_LANE);
  if (!site) return;
  *site = (struct wait_site){.flags = flags | WAIT_BRIEF};
  describe_task(task, &site->thread);
  tally_new(run, hash, site, WORDS_OF(*site), duration, share);
}

// When the waiter became runnable. Only for a waiter that is no longer blocked.
static __always_inline __u64 runnable_since(const struct waiter* waiter) {
  return waiter->flags & WAIT_QUEUED ? waiter->since : later(waiter->since, waiter->woken);
}

static __always_inline void end_wait(const struct trace_table_run* run, struct task_struct* task,
                                     struct waiter* waiter, const struct task_struct* last) {
  const __u64 since = waiter->since;
  const __u64 runnable = runnable_since(waiter);
  const __u64 blocked = runnable - since;
  const __u64 queued = elapsed(runnable, run->now);
  const __u64 blocked_share = elapsed(later(since, waiter->reported), runnable);
  const __u64 queued_share = elapsed(later(runnable, waiter->reported), run->now);
  const __u64 threshold = later(control.threshold, 1);
  const __u32 throttled = was_throttled(task, &waiter->quota, queued) ? WAIT_THROTTLED : 0;
  waiter->since = 0;

  if (blocked > 0 && blocked < threshold) {
    record_brief(run, task, waiter->flags, blocked, blocked_share);
  }
  if (queued < threshold) record_brief(run, task, WAIT_QUEUED | throttled, queued, queued_share);
  if (blocked < threshold && queued < threshold) {
    if (waiter->brief_waits < BRIEF_WAITS_IN_A_ROW) waiter->brief_waits++;
    return;
  }

  struct wait_site* site = cpu_element(drafts, SWITCH_LANE);
  if (!site) return;
  describe_wait(task, waiter, since, site);
  waiter->brief_waits = 0;
  if (blocked >= threshold) {
    site->flags = waiter->flags | waiter->waker_flags;
    site->waker = (struct sample_thread){};
    if (site->flags & WAIT_ENDED_BY_THREAD) site->waker = waiter->waker;
    record_long(run, site, waiter->user.epoch, blocked, blocked_share);
  }
  if (queued >= threshold) {
    site->flags = WAIT_QUEUED | throttled;
    site->waker = (struct sample_thread){};
    if (last->pid != 0 && !throttled) {
      site->flags |= is_recorded(last) ? WAIT_ENDED_BY_THREAD : WAIT_ENDED_BY_OUTSIDER;
    }
    if (site->flags & WAIT_ENDED_BY_THREAD) describe_task(last, &site->waker);
    record_long(run, site, waiter->user.epoch, queued, queued_share);
  }
}

static __always_inline void begin_wait(const struct task_struct* task, struct waiter* waiter,
                                       bool preempted, __u64 now) {
  waiter->flags = preempted || !is_asleep(task) ? WAIT_QUEUED : flags_of_sleep(task);
  waiter->quota.group = 0;
  if (waiter->flags & WAIT_QUEUED) mark_quota(task, &waiter->quota);
  waiter->waker_flags = 0;
  waiter->before = 0;
  forget_user_stack(&waiter->user);
  waiter->since = now;
}

// Returns whether the thread that leaves is to have its user stack taken. This is a function of its
// own so that its variables do not add to the walker's, under the one limit on the BPF stack.
static __noinline bool switch_waiters(bool preempted, struct task_struct* last,
                                      struct task_struct* next) {
  // With a scope, most switches are between tasks outside it, so the clock is read only when it is
  // needed.
  __u64 now = settings.scoped ? 0 : bpf_ktime_get_ns();
  struct waiter* leaving = known_waiter(last);
  struct waiter* arriving = known_waiter(next);
  if (state_of(last) & TASK_DEAD) {
    const __u64 key = key_of(last);
    if (leaving) {
      release_outer_frames(key, &leaving->user);
      bpf_map_delete_elem(&threads, &key);
    }
    leaving = 0;
  } else if (!leaving) {
    leaving = new_waiter(last, SWITCH_LANE);
  }
  struct trace_table_run run;
  if (neither(leaving, arriving)) return false;
  if (settings.scoped) now = bpf_ktime_get_ns();
  if (!begin_run(&run, SWITCH_LANE, now)) return false;
  if (leaving) begin_wait(last, leaving, preempted, now);
  if (arriving && arriving->since != 0) end_wait(&run, next, arriving, last);
  end_run(&run);
  // The CPUs without a place share their memory, so they cannot walk in it.
  return leaving && leaving->brief_waits < BRIEF_WAITS_IN_A_ROW && has_user_side(last) &&
         has_part(&run);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(kheat_wait_switch, bool preempted, struct task_struct* last,
             struct task_struct* next) {
  if (control.epoch == 0 || !switch_waiters(preempted, last, next)) return 0;
  const __u64 started = bpf_ktime_get_ns();
  take_user_stack(ctx, last);
  struct trace_table_lane* lane = own_lane(SWITCH_LANE);
  if (lane) count_cost(lane, started);
  return 0;
}

// Unlike sched_wakeup, this tracepoint fires in the waker's context.
SEC("tp_btf/sched_waking")
int BPF_PROG(kheat_wait_wake, struct task_struct* task) {
  struct waiter* waiter = known_waiter(task);
  struct trace_table_lane* lane = own_lane(WAKE_LANE);
  if (!waiter || !lane) return 0;
  const __u64 now = bpf_ktime_get_ns();
  waiter->woken = now;
  if (waiter->since != 0 && now - waiter->since >= control.threshold) {
    struct task_struct* waker = current_task();
    if (runs_in_interrupt(ctx, waker)) {
      waiter->waker_flags = WAIT_ENDED_BY_INTERRUPT;
    } else if (!is_recorded(waker)) {
      waiter->waker_flags = WAIT_ENDED_BY_OUTSIDER;
    } else {
      waiter->waker_flags = WAIT_ENDED_BY_THREAD;
      describe_task(waker, &waiter->waker);
      note_work_queue(waker, &waiter->waker);
    }
  }
  count_cost(lane, now);
  return 0;
}

// The quota is marked here, since sched_waking fires before the thread's CPU is chosen.
SEC("tp_btf/sched_wakeup")
int BPF_PROG(kheat_wait_woken, struct task_struct* task) {
  struct waiter* waiter = known_waiter(task);
  if (waiter) mark_quota(task, &waiter->quota);
  return 0;
}

SEC("tp_btf/sched_wakeup_new")
int BPF_PROG(kheat_wait_new, struct task_struct* task) {
  if (control.epoch == 0) return 0;
  // The task iterator may already have added this task, or a dead task at the same address.
  struct waiter* waiter = known_waiter(task);
  if (!waiter) waiter = new_waiter(task, WAKE_LANE);
  if (!waiter) return 0;
  waiter->flags = WAIT_QUEUED;
  waiter->before = 0;
  forget_user_stack(&waiter->user);
  mark_quota(task, &waiter->quota);
  waiter->since = bpf_ktime_get_ns();
  return 0;
}

// When a task last ran, by the scheduler's clock, or 0. `exec_start` is by the CPU's task clock,
// which leaves out interrupts and stolen time, so the difference is added back.
static __always_inline __u64 last_ran(const struct task_struct* task) {
  const struct task_struct___scheduled* own = scheduled(task);
  const __u64 start = FIELD(own, se.exec_start);
  if (start == 0 || !bpf_core_field_exists(own->se.cfs_rq) ||
      !bpf_core_field_exists(own->se.cfs_rq->rq)) {
    return start;
  }
  const struct rq* queue = FIELD(FIELD(own, se.cfs_rq), rq);
  return start + elapsed(FIELD(queue, clock_task), FIELD(queue, clock));
}

// Starts to track a thread that has been off the CPU since before tracing began.
static __always_inline void adopt(const struct task_struct* task, __u64 now) {
  struct waiter* waiter = new_waiter(task, LISTING_LANE);
  if (!waiter || waiter->since != 0) return;
  const __u64 left = last_ran(task);
  waiter->flags = is_asleep(task) ? flags_of_sleep(task) : WAIT_QUEUED;
  waiter->before = left != 0 ? elapsed(left, last_ran(current_task())) : 0;
  if (waiter->flags & WAIT_QUEUED) mark_quota(task, &waiter->quota);
  waiter->since = waiter->reported = now;
}

// Lists the waits that are under way, so that one that never ends is seen too.
SEC("iter/task")
int kheat_wait_list(struct bpf_iter__task* ctx) {
  struct task_struct* task = ctx->task;
  if (!task || scheduled(task)->exit_state != 0 || is_on_cpu(task)) return 0;
  order_loads();  // so that all is seen that was written as the task left its CPU
  const __u64 now = bpf_ktime_get_ns();
  struct waiter* waiter = known_waiter(task);
  if (!waiter) {
    adopt(task, now);
    return 0;
  }
  struct ongoing_wait* wait = cpu_element(drafts, LISTING_LANE);
  const __u64 since = *(volatile __u64*)&waiter->since;
  if (!wait || since == 0 || elapsed(since, now) <= control.threshold) return 0;

  const bool blocked = !(waiter->flags & WAIT_QUEUED) && waiter->woken <= since && is_asleep(task);
  const __u64 runnable = blocked ? now : runnable_since(waiter);
  const __u64 began = blocked ? since : runnable;
  const __u64 reported = waiter->reported;
  wait->age = elapsed(began, now) + (began == since ? waiter->before : 0);
  wait->blocked = elapsed(later(since, reported), runnable);
  wait->queued = elapsed(later(runnable, reported), now);
  wait->cpu = scheduled(task)->wake_cpu;
  wait->site = (struct wait_site){.flags = waiter->flags | (blocked ? 0 : WAIT_QUEUED)};
  if (!blocked && (is_throttled_now(task) || was_throttled(task, &waiter->quota, now - runnable))) {
    wait->site.flags |= WAIT_THROTTLED;
  }
  if (reported >= began) wait->site.flags |= WAIT_CONTINUES;
  describe_wait(task, waiter, since, &wait->site);
  __u64 words = words_of_site(&wait->site);
  PIN(words);
  order_loads();
  // If the thread has run meanwhile, this wait is already in the table, and the stack may be that
  // of a later wait.
  if (*(volatile __u64*)&waiter->since != since || words > MOST_WORDS) return 0;
  const __u32 bytes = sizeof(*wait) - sizeof(wait->site) + words * sizeof(__u64);
  // When the reader's buffer is full, the kernel shows the same task again.
  if (bpf_seq_write(ctx->meta->seq, wait, bytes) == 0) waiter->reported = now;
  return 0;
}
