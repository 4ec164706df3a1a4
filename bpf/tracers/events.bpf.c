// Adds up one event by thread and stack. The daemon loads one of the two programs.
//
// A tracepoint's program is raw, since the kernel skips the CPU sampler while a classic one runs.
#define WALKS_USER_STACKS

#include "bpf/tracers/events.h"
#include "bpf/arch/arch.bpf.h"
#include "bpf/common/system_calls.bpf.h"
#include "bpf/sampler/context.bpf.h"
#include "bpf/tracers/budget.bpf.h"
#include "bpf/tracers/tracer_walk.bpf.h"

_Static_assert(WORDS_OF(struct event_site) + EVENT_KERNEL_DEPTH + USER_STACK_DEPTH <=
                   TRACE_TABLE_SITE_WORDS,
               "a draft holds any event");

enum { EVENT_LANE };

const volatile struct event_settings event = {};

SHARED_ARRAY(watched, __u64);  // by CPU: 0 if it is left out

// The functions below are global, so that their variables do not add to the walker's under the one
// limit on the BPF stack.

// If the occurrence is to be recorded, takes the lane, starts its draft and returns the time.
__noinline __u64 begin_event(void) {
  const __u64* wanted = element(&watched, bpf_get_smp_processor_id());
  if (control.epoch == 0 || !wanted || *wanted == 0) return 0;
  struct trace_table_lane* lane = own_lane(EVENT_LANE);
  if (!lane) return 0;
  struct task_struct* task = current_task();
  if (!is_recorded(task)) return 0;
  if (event.system_call != 0 && saved_system_call(task) != event.system_call) return 0;
  const int thinning = draw_thinning(lane);
  if (thinning == NOT_RECORDED) return 0;

  struct event_site* site = cpu_element(drafts, EVENT_LANE);
  struct trace_table_run run;
  if (!site || !begin_run(&run, EVENT_LANE, bpf_ktime_get_ns())) return 0;
  *site = (struct event_site){.thinning = thinning, .context = kernel_context_of(task)};
  describe_task(task, &site->thread);
  note_work_queue(task, &site->thread);
  site->system_call = system_call_of(task);
  clear_user_stack(own_place());
  return run.now;
}

// Adds the draft, and the place's user stack if `walked`, to the table. Gives the lane up.
__noinline int end_event(__u64 began, __u64 period, __u32 walked) {
  const struct trace_table_run run = {own_lane(EVENT_LANE), began, own_part(EVENT_LANE)};
  if (!run.lane) return 0;
  struct event_site* site = cpu_element(drafts, EVENT_LANE);
  const struct user_walk* walk = site ? walk_at(own_place()) : 0;
  if (walk) {
    __u64 kernel = site->kernel_depth;
    __u64 user = walked ? walk->stack.depth : 0;
    PIN(kernel);
    PIN(user);
    if (kernel > EVENT_KERNEL_DEPTH) kernel = 0;
    if (user > USER_STACK_DEPTH) user = 0;
    bpf_probe_read_kernel((__u64*)(site + 1) + kernel, user * sizeof(__u64), walk->stack.frames);
    site->user_depth = user;
    if (walked) site->user = summary_of(&walk->stack);
    const __u64 words = WORDS_OF(*site) + kernel + user;
    const __u64 hash = hash_draft(EVENT_LANE, words, mix(walk->stack.epoch, code_generation()));
    if (!tally(&run, hash, 0, period)) {
      tally_new(&run, hash, site, words, 0, period);
      pay_for_room(run.lane, run.part, words);
    }
  }
  pay_for_time(run.lane, began);
  end_run(&run);
  return 0;
}

static __always_inline void take_kernel_stack(void* ctx, struct event_site* site) {
  const long bytes = bpf_get_stack(ctx, site + 1, EVENT_KERNEL_DEPTH * sizeof(__u64), 0);
  site->kernel_depth = bytes > 0 ? bytes / sizeof(__u64) : 0;
}

static __always_inline bool take_user_stack(void* ctx) {
  const __u32 place = own_place();
  struct user_walk* walk = walk_at(place);
  if (!walk || !has_user_side(current_task())) return false;
  walk_current_task(ctx, place, &walk->stack, !event.under_locks);
  return true;
}

// Returns whether the task's saved registers are those of its user code.
static __noinline bool describe_overflow(struct bpf_perf_event_data* ctx) {
  struct event_site* site = cpu_element(drafts, EVENT_LANE);
  if (!site) return false;
  if (sampled_user_mode(ctx)) {
    site->context = SAMPLE_USER;
    site->system_call = SYSTEM_CALL_UNKNOWN;
    return true;
  }
  take_kernel_stack(ctx, site);
  if (site->kernel_depth == 0) {
    *(__u64*)(site + 1) = sampled_address(ctx);
    site->kernel_depth = 1;
  }
  site->leaf_flags = read_leaf(ctx, site->kernel_depth, site->leaf_words);
  struct task_struct* task = current_task();
  if (!event.interrupts || !has_user_side(task)) return true;
  if (!is_system_call_current(ctx, task)) site->system_call = SYSTEM_CALL_UNKNOWN;
  if (is_user_state_current(ctx, task)) return true;
  site->user.end = USER_STACK_IN_ENTRY;
  return false;
}

// Returns 0, so that the kernel writes no sample record.
SEC("perf_event")
int kheat_event(struct bpf_perf_event_data* ctx) {
  const __u64 began = begin_event();
  if (began == 0) return 0;
  const bool walked = describe_overflow(ctx) && take_user_stack(ctx);
  end_event(began, ctx->sample_period, walked);
  return 0;
}

SEC("raw_tp")
int kheat_tracepoint(struct bpf_raw_tracepoint_args* ctx) {
  // Every system call on the host comes here, so the others leave as soon as they can.
  if (event.enters_call && ctx->args[1] != event.system_call - SYSTEM_CALL_NATIVE) return 0;
  const __u64 began = begin_event();
  if (began == 0) return 0;
  struct event_site* site = cpu_element(drafts, EVENT_LANE);
  if (site) take_kernel_stack(ctx, site);
  end_event(began, 1, take_user_stack(ctx));
  return 0;
}
