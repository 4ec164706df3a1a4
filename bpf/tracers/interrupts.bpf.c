// Times interrupt handlers, from the tracepoints at their entries and exits.
#include "bpf/tracers/interrupts_nest.bpf.h"
#include "bpf/tracers/interrupts_rt.bpf.h"

#define NET_RX_SOFTIRQ 3

struct irqaction {
  void* handler;
  const char* name;
} RELOCATED;

struct hrtimer {
  void* function;
  __u8 is_soft;
} RELOCATED;

struct timer_list {
  void* function;
} RELOCATED;

struct napi_struct {
  void* poll;
} RELOCATED;

static __always_inline struct handler_run callback(enum handler_kind kind, const void* token,
                                                   const void* function) {
  return (struct handler_run){.token = (__u64)token, .function = (__u64)function, .kind = kind};
}

// The daemon attaches each of these to one or more tracepoints.

SEC("raw_tp")
int BPF_PROG(kheat_irq_device, __u32 irq, struct irqaction* action) {
  return enter(HARD_LANE, (struct handler_run){.token = irq,
                                               .function = (__u64)BPF_CORE_READ(action, handler),
                                               .device = BPF_CORE_READ(action, name),
                                               .kind = HANDLER_DEVICE,
                                               .number = irq});
}

// On arm64 every IPI is a device's interrupt, named "IPI". Its handler then says which it is.
SEC("raw_tp")
int BPF_PROG(kheat_irq_ipi, const char* purpose) {
  struct nest* nest = element(&nests, HARD_LANE);
  struct handler_run* handler = nest ? innermost(nest) : 0;
  if (!handler || handler->kind != HANDLER_DEVICE) return 0;
  handler->kind = HANDLER_IPI;
  handler->function = 0;
  handler->device = purpose;
  return 0;
}

SEC("raw_tp")
int BPF_PROG(kheat_irq_vector, __u32 vector) {
  return enter(HARD_LANE,
               (struct handler_run){.token = vector, .kind = HANDLER_VECTOR, .number = vector});
}

SEC("raw_tp")
int BPF_PROG(kheat_irq_soft, __u32 softirq) {
  return enter(SOFT_LANE,
               (struct handler_run){.token = softirq, .kind = HANDLER_SOFTIRQ, .number = softirq});
}

// Hard and soft hrtimers share their tracepoints, so a hard one can interrupt the program that a
// soft one runs, and the kernel then skips that program. So each of the two has a spare, which
// does the job if it is not done yet. Only one of a pair can be under way.

static __always_inline bool is_running(__u32 lane, const void* token) {
  struct nest* nest = element(&nests, lane);
  const struct handler_run* handler = nest ? innermost(nest) : 0;
  return handler && handler->token == (__u64)token;
}

static __always_inline int enter_hrtimer(struct hrtimer* timer) {
  const __u32 lane = BPF_CORE_READ_BITFIELD_PROBED(timer, is_soft) ? SOFT_LANE : HARD_LANE;
  if (is_running(lane, timer)) return 0;
  return enter(lane, callback(HANDLER_HRTIMER, timer, BPF_CORE_READ(timer, function)));
}

// The timer may have been freed, so its `is_soft` cannot be read.
static __always_inline int leave_hrtimer(__u64 timer) {
  if (!leave(HARD_LANE, timer) && !is_inside(HARD_LANE)) leave(SOFT_LANE, timer);
  return 0;
}

SEC("raw_tp")
int BPF_PROG(kheat_irq_hrtimer, struct hrtimer* timer) { return enter_hrtimer(timer); }

SEC("raw_tp")
int BPF_PROG(kheat_irq_hrtimer_spare, struct hrtimer* timer) { return enter_hrtimer(timer); }

SEC("raw_tp")
int BPF_PROG(kheat_irq_hrtimer_end, __u64 timer) { return leave_hrtimer(timer); }

SEC("raw_tp")
int BPF_PROG(kheat_irq_hrtimer_end_spare, __u64 timer) { return leave_hrtimer(timer); }

SEC("raw_tp")
int BPF_PROG(kheat_irq_timer, struct timer_list* timer) {
  return enter(SOFT_LANE, callback(HANDLER_TIMER, timer, BPF_CORE_READ(timer, function)));
}

SEC("raw_tp")
int BPF_PROG(kheat_irq_tasklet, void* tasklet, void* function) {
  return enter(SOFT_LANE, callback(HANDLER_TASKLET, tasklet, function));
}

// A CPU also runs these functions for itself, outside any interrupt.
SEC("raw_tp")
int BPF_PROG(kheat_irq_call, void* function) {
  return is_inside(HARD_LANE) ? enter(HARD_LANE, callback(HANDLER_CALL, function, function)) : 0;
}

SEC("raw_tp")
int BPF_PROG(kheat_irq_hard_end, __u64 token) {
  leave(HARD_LANE, token);
  return 0;
}

SEC("raw_tp")
int BPF_PROG(kheat_irq_soft_end, __u64 token) {
  leave(SOFT_LANE, token);
  return 0;
}

// Only the end of a NAPI poll has a tracepoint. The poll is taken to have begun with the softirq,
// or at the end of the previous poll.
SEC("raw_tp")
int BPF_PROG(kheat_irq_napi_end, struct napi_struct* napi) {
  struct nest* nest = element(&nests, SOFT_LANE);
  struct handler_run* softirq = nest ? innermost(nest) : 0;
  if (!softirq || softirq->kind != HANDLER_SOFTIRQ || softirq->number != NET_RX_SOFTIRQ) return 0;
  __u64 now;
  const __u64 time = elapsed(softirq->began + softirq->nested, read_clock(SOFT_LANE, &now));
  const struct handler_run poll = callback(HANDLER_NAPI, napi, BPF_CORE_READ(napi, poll));
  softirq->nested += time;
  record(SOFT_LANE, &poll, time, now);
  return 0;
}

SEC("raw_tp")
int BPF_PROG(kheat_irq_nmi_end, void* function, __u64 time) {
  const struct handler_run handler = callback(HANDLER_NMI, function, function);
  if (control.epoch != 0) record(NMI_LANE, &handler, time, bpf_ktime_get_ns());
  return 0;
}

// Never attached, only test-run: whether the kernel needs kheat_irq_switch.
SEC("raw_tp")
int BPF_PROG(kheat_irq_is_rt) { return is_preempt_rt(); }

SEC("tp_btf/sched_switch")
int BPF_PROG(kheat_irq_switch, bool preempted, struct task_struct* previous,
             struct task_struct* next) {
  struct nest* nest = element(&nests, SOFT_LANE);
  if (!is_preempt_rt() || control.epoch == 0 || !nest) return 0;
  switch_out(nest, previous, preempted);
  switch_in(nest, next);
  return 0;
}
