// Times interrupt handlers. Each handler is charged only its own time. That leaves out the handlers
// nested in it and, for a softirq, the hard interrupts that arrive meanwhile.
#include "bpf/tracers/interrupts.h"
#include "bpf/tracers/trace_table.bpf.h"

#define MOST_NESTED 4
#define NET_RX_SOFTIRQ 3

enum { HARD_LANE, SOFT_LANE, NMI_LANE };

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

struct handler_run {
  __u64 token;  // what its exit tracepoint will pass
  __u64 function;
  const char* device;
  __u32 kind;
  __u32 number;
  __u64 began;
  __u64 nested;
};

struct nest {
  __u64 depth;
  __u64 time;  // the total of the outermost handlers that have ended
  struct handler_run runs[MOST_NESTED];
};

// Hard and soft interrupts each have a stack of running handlers, because a hard interrupt can
// arrive while a program is updating the softirqs' stack.
PER_CPU_ARRAY(nests, struct nest, 2);

// A clock that, for soft interrupts, stands still during hard ones.
static __always_inline __u64 read_clock(__u32 lane, __u64* now) {
  const volatile struct nest* hard = element(&nests, HARD_LANE);
  if (!hard) return *now = 0;
  __u64 stolen = hard->time;
  *now = bpf_ktime_get_ns();
  if (lane != SOFT_LANE) return *now;
  if (stolen != hard->time) {
    stolen = hard->time;
    *now = bpf_ktime_get_ns();
  }
  return *now - stolen;
}

static __always_inline struct handler_run* innermost(struct nest* nest) {
  __u64 index = nest->depth - 1;
  PIN(index);
  if (index >= MOST_NESTED) return 0;
  PIN(index);
  return &nest->runs[index];
}

static __always_inline bool is_inside(__u32 lane) {
  const struct nest* nest = element(&nests, lane);
  return nest && nest->depth > 0;
}

static __always_inline void record(__u32 lane, const struct handler_run* handler, __u64 duration,
                                   __u64 now) {
  struct trace_table_run run;
  if (!is_recorded(bpf_get_current_task_btf()) || !begin_run(&run, lane, now)) return;
  const __u64 hash = mix(mix(handler->function, (__u64)handler->device),
                         (__u64)(handler->kind + 1) << 32 | handler->number);
  struct handler_site* site = cpu_element(drafts, lane);
  if (site && !tally(&run, hash, duration, duration)) {
    *site = (struct handler_site){.function = handler->function,
                                  .kind = handler->kind,
                                  .soft = lane == SOFT_LANE,
                                  .number = handler->number};
    if (handler->device) {
      bpf_probe_read_kernel_str(site->device, sizeof(site->device), handler->device);
    }
    tally_new(&run, hash, site, WORDS_OF(*site), duration, duration);
  }
  end_run(&run);
}

static __always_inline int enter(__u32 lane, struct handler_run handler) {
  struct nest* nest = element(&nests, lane);
  struct trace_table_lane* counters = own_lane(lane);
  if (control.epoch == 0 || !nest || !counters) return 0;
  // Softirqs do not nest, and nothing nests this deep: some exit was missed.
  if (handler.kind == HANDLER_SOFTIRQ || nest->depth >= MOST_NESTED) {
    counters->lost += nest->depth;
    nest->depth = 0;
  }
  nest->depth++;
  struct handler_run* slot = innermost(nest);
  if (!slot) return 0;
  __u64 now;
  handler.began = read_clock(lane, &now);
  *slot = handler;
  count_cost(counters, now);
  return 0;
}

// Ends the innermost handler. False if `token` is not that handler's, as when a handler began
// before tracing did.
static __always_inline bool leave(__u32 lane, __u64 token) {
  struct nest* nest = element(&nests, lane);
  const struct handler_run* handler = nest ? innermost(nest) : 0;
  if (!handler || handler->token != token) return false;
  __u64 now;
  const __u64 time = elapsed(handler->began, read_clock(lane, &now));
  // The handler of a pseudo-NMI may take the slot as soon as it is free.
  const struct handler_run ended = *handler;
  asm volatile("" ::: "memory");
  nest->depth--;
  struct handler_run* outer = innermost(nest);
  if (outer) {
    outer->nested += time;
  } else {
    nest->time += time;
  }
  record(lane, &ended, elapsed(ended.nested, time), now);
  return true;
}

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

SEC("raw_tp")
int BPF_PROG(kheat_irq_hrtimer, struct hrtimer* timer) {
  const struct handler_run run = callback(HANDLER_HRTIMER, timer, BPF_CORE_READ(timer, function));
  if (BPF_CORE_READ_BITFIELD_PROBED(timer, is_soft)) return enter(SOFT_LANE, run);
  return enter(HARD_LANE, run);
}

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

// The timer may have been freed, so its `is_soft` cannot be read. Both lanes are tried.
SEC("raw_tp")
int BPF_PROG(kheat_irq_hrtimer_end, __u64 timer) {
  if (!leave(HARD_LANE, timer) && !is_inside(HARD_LANE)) leave(SOFT_LANE, timer);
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
