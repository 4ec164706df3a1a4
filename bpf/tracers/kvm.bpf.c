// Follows each vCPU's thread through the guest, KVM, the VMM and the scheduler.
#include "bpf/tracers/kvm.h"
#include "bpf/arch/arch.bpf.h"
#include "bpf/common/tasks.bpf.h"
#include "bpf/tracers/trace_table.bpf.h"

#define MMIO_WRITE 2

enum { VCPU_LANE, SWITCH_LANE };
enum presence { ON_CPU, ASLEEP, PREEMPTED };

const volatile struct exit_fields exit_fields = {};

struct mm_struct___arguments {
  unsigned long arg_start;
  unsigned long arg_end;
} RELOCATED;

struct vcpu {
  __u64 since;     // when its activity began
  __u64 reported;  // the task iterator has reported its time up to this moment
  __u64 woken;
  __u64 exited;  // when it left the guest; 0 while it is in the guest
  __u64 halted;  // how much of the time since `exited` it was halted or polling
  __u32 activity;
  __u16 presence;
  __u16 halting;
  struct vm_occurrence exit;
};

HASH_MAP(threads, __u64, struct vcpu);

static __always_inline struct vcpu* vcpu_of(const struct task_struct* task) {
  const __u64 key = key_of(task);
  return bpf_map_lookup_elem(&threads, &key);
}

static __always_inline __u64 hash_occurrence(const struct task_struct* task,
                                             const struct vm_occurrence* occurrence) {
  __u64 hash = mix(FIELD(task, start_time), (__u64)FIELD(task, pid) << 32 | occurrence->vcpu);
  hash = mix(hash, (__u64)occurrence->what << 32 | occurrence->flags << 16 | occurrence->kind);
  return mix(hash, occurrence->address);
}

static __always_inline void record(const struct trace_table_run* run, __u32 lane,
                                   const struct task_struct* task,
                                   const struct vm_occurrence* occurrence, __u64 duration,
                                   __u64 share) {
  const __u64 hash = hash_occurrence(task, occurrence);
  if (tally(run, hash, duration, share)) return;
  struct vm_site* site = cpu_element(drafts, lane);
  if (!site) return;
  describe_task(task, &site->thread);
  site->occurrence = *occurrence;
  tally_new(run, hash, site, WORDS_OF(*site), duration, share);
}

// Charges the time from `since` to `until` to an activity.
static __always_inline void settle(const struct trace_table_run* run, __u32 lane,
                                   const struct task_struct* task, struct vcpu* vcpu,
                                   __u32 activity, __u64 until) {
  const struct vm_occurrence stretch = {
      .kind = VM_SITE_ACTIVITY, .vcpu = vcpu->exit.vcpu, .what = activity};
  record(run, lane, task, &stretch, 0, elapsed(later(vcpu->since, vcpu->reported), until));
  if (activity == VCPU_HALTED || activity == VCPU_POLLING) {
    vcpu->halted += elapsed(vcpu->since, until);
  }
  vcpu->since = until;
}

static __always_inline void end_exit(const struct trace_table_run* run, __u32 lane,
                                     const struct task_struct* task, struct vcpu* vcpu,
                                     __u64 until) {
  if (vcpu->exited == 0) return;
  const __u64 duration = elapsed(vcpu->exited + vcpu->halted, until);
  record(run, lane, task, &vcpu->exit, duration, duration);
  vcpu->exited = vcpu->halting = 0;
}

// Reading /proc/PID/cmdline could block the daemon, and would miss a short-lived VM.
static __always_inline void record_arguments(const struct trace_table_run* run,
                                             const struct task_struct* task) {
  struct vm_site* site = cpu_element(drafts, VCPU_LANE);
  if (!site) return;
  const struct mm_struct___arguments* memory = (const void*)FIELD(task, mm);
  const __u64 start = FIELD(memory, arg_start);
  __u64 bytes = FIELD(memory, arg_end) - start;
  PIN(bytes);
  if (bytes > VM_ARGUMENT_BYTES) bytes = VM_ARGUMENT_BYTES;
  if (bpf_probe_read_user(site + 1, bytes, (const void*)start) != 0) return;
  describe_task(task, &site->thread);
  site->occurrence = (struct vm_occurrence){.kind = VM_SITE_ARGUMENTS, .what = bytes};
  tally_new(run, hash_occurrence(task, &site->occurrence), site, WORDS_OF(*site) + (bytes + 7) / 8,
            0, 0);
}

static __always_inline __u32 exit_field(const void* ctx, __u32 offset) {
  __u32 value = 0;
  bpf_probe_read_kernel(&value, sizeof(value), ctx + offset);
  return value;
}

// The exit's reason is not among the raw tracepoint's arguments, so this is a classic tracepoint
// program, which gets the formatted record. It returns 1, or perf's own users of the tracepoint
// would miss the exit.
SEC("tracepoint")
int kheat_kvm_exit(void* ctx) {
  const struct task_struct* task = current_task();
  struct trace_table_run run;
  if (control.epoch == 0 || !is_recorded(task)) return 1;
  if (!begin_run(&run, VCPU_LANE, bpf_ktime_get_ns())) return 1;
  struct vcpu* vcpu = vcpu_of(task);
  if (vcpu) {
    settle(&run, VCPU_LANE, task, vcpu, vcpu->activity, run.now);
    end_exit(&run, VCPU_LANE, task, vcpu, run.now);
  } else {
    const __u64 key = key_of(task);
    const struct vcpu fresh = {.since = run.now};
    bpf_map_update_elem(&threads, &key, &fresh, BPF_NOEXIST);
    vcpu = vcpu_of(task);
    if (vcpu) record_arguments(&run, task);
  }
  if (vcpu) {
    const __u32 isa = exit_field(ctx, exit_fields.isa);
    const __u32 reason = exit_field(ctx, exit_fields.reason);
    vcpu->exit = (struct vm_occurrence){.kind = VM_SITE_EXIT,
                                        .isa = isa,
                                        .vcpu = exit_field(ctx, exit_fields.vcpu),
                                        .what = reason};
    vcpu->halting = exit_is_halt(isa, reason);
    vcpu->exited = run.now;
    vcpu->halted = 0;
    vcpu->activity = VCPU_KVM;
  } else {
    run.lane->lost++;
  }
  end_run(&run);
  return 1;
}

// If the current thread is a vCPU's, ends its activity and starts this one.
static __always_inline int turn_to(enum vcpu_activity activity, bool after_halt) {
  const struct task_struct* task = current_task();
  struct vcpu* vcpu = vcpu_of(task);
  struct trace_table_run run;
  if (!vcpu || !begin_run(&run, VCPU_LANE, bpf_ktime_get_ns())) return 0;
  settle(&run, VCPU_LANE, task, vcpu, after_halt && vcpu->halting ? VCPU_POLLING : vcpu->activity,
         run.now);
  vcpu->activity = activity;
  if (activity == VCPU_VMM) vcpu->exit.flags |= EXIT_TO_USER_SPACE;
  if (activity == VCPU_GUEST) end_exit(&run, VCPU_LANE, task, vcpu, run.now);
  end_run(&run);
  return 0;
}

SEC("raw_tp")
int kheat_kvm_entry(void* ctx) { return turn_to(VCPU_GUEST, false); }

SEC("raw_tp")
int kheat_kvm_to_vmm(void* ctx) { return turn_to(VCPU_VMM, false); }

SEC("raw_tp")
int kheat_kvm_unhalt(void* ctx) { return turn_to(VCPU_KVM, true); }

// KVM_RUN starts by loading the guest's FPU state.
SEC("raw_tp")
int BPF_PROG(kheat_kvm_fpu, int load) { return load ? turn_to(VCPU_KVM, false) : 0; }

// Of an exit that makes several accesses, the first counts.
static __always_inline int note_access(__u32 flags, __u64 address) {
  struct vcpu* vcpu = vcpu_of(current_task());
  if (!vcpu || (vcpu->exit.flags & (EXIT_PORT | EXIT_MMIO))) return 0;
  vcpu->exit.flags |= flags;
  vcpu->exit.address = address;
  return 0;
}

SEC("raw_tp")
int BPF_PROG(kheat_kvm_port, __u32 write, __u32 port) {
  return note_access(EXIT_PORT | (write ? EXIT_WRITE : 0), port);
}

SEC("raw_tp")
int BPF_PROG(kheat_kvm_mmio, int type, int length, __u64 address) {
  return note_access(EXIT_MMIO | (type == MMIO_WRITE ? EXIT_WRITE : 0), address);
}

SEC("raw_tp")
int BPF_PROG(kheat_kvm_doorbell, __u64 address) {
  return note_access(EXIT_MMIO | EXIT_WRITE, address);
}

static __always_inline __u32 kind_of_sleep(const struct vcpu* vcpu) {
  return vcpu->halting ? VCPU_HALTED : VCPU_BLOCKED;
}

static __always_inline void leave_cpu(const struct trace_table_run* run,
                                      const struct task_struct* task, struct vcpu* vcpu,
                                      bool preempted) {
  // A dying thread never enters the guest again, so its last exit ends when it left KVM.
  const __u64 left_kvm = vcpu->activity == VCPU_VMM ? vcpu->since : run->now;
  const bool polled = vcpu->halting && vcpu->activity == VCPU_KVM;
  settle(run, SWITCH_LANE, task, vcpu, polled ? VCPU_POLLING : vcpu->activity, run->now);
  vcpu->presence = preempted || !is_asleep(task) ? PREEMPTED : ASLEEP;
  if (!(state_of(task) & TASK_DEAD)) return;
  end_exit(run, SWITCH_LANE, task, vcpu, left_kvm);
  const __u64 key = key_of(task);
  bpf_map_delete_elem(&threads, &key);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(kheat_kvm_switch, bool preempted, struct task_struct* last, struct task_struct* next) {
  struct vcpu* leaving = vcpu_of(last);
  struct vcpu* arriving = vcpu_of(next);
  struct trace_table_run run;
  if (neither(leaving, arriving) || !begin_run(&run, SWITCH_LANE, bpf_ktime_get_ns())) return 0;
  if (leaving) leave_cpu(&run, last, leaving, preempted);
  if (arriving) {
    if (arriving->presence == ASLEEP && arriving->woken > arriving->since) {
      settle(&run, SWITCH_LANE, next, arriving, kind_of_sleep(arriving), arriving->woken);
    }
    settle(&run, SWITCH_LANE, next, arriving, VCPU_QUEUED, run.now);
    arriving->presence = ON_CPU;
  }
  end_run(&run);
  return 0;
}

SEC("tp_btf/sched_waking")
int BPF_PROG(kheat_kvm_wake, struct task_struct* task) {
  struct vcpu* vcpu = vcpu_of(task);
  if (vcpu) vcpu->woken = bpf_ktime_get_ns();
  return 0;
}

// Lists what vCPUs have been doing since their last event, which may be long ago, and the CPU time
// of every thread that could belong to a VMM.
SEC("iter/task")
int kheat_kvm_list(struct bpf_iter__task* ctx) {
  const struct task_struct* task = ctx->task;
  if (!task || !task->mm) return 0;
  // A vhost worker that is a kernel thread borrows the VMM's memory.
  if (!is_recorded(task) && !(task->flags & PF_KTHREAD)) return 0;
  struct listed_thread listed = {.time = scheduled(task)->se.sum_exec_runtime};
  describe_task(task, &listed.thread);
  if (task->flags & PF_USER_WORKER) listed.role = LISTED_USER_WORKER;
  if (task->flags & PF_KTHREAD) listed.role = LISTED_KERNEL_WORKER;

  struct vcpu* vcpu = vcpu_of(task);
  __u64 until = 0;
  if (vcpu) {
    until = bpf_ktime_get_ns();
    listed.role = LISTED_VCPU;
    listed.vcpu = vcpu->exit.vcpu;
    listed.activity = vcpu->presence == PREEMPTED ? VCPU_QUEUED : vcpu->activity;
    if (vcpu->presence == ASLEEP) {
      listed.activity = kind_of_sleep(vcpu);
      if (vcpu->woken > vcpu->since) until = vcpu->woken;
    }
    listed.time = elapsed(later(vcpu->since, vcpu->reported), until);
  }
  // When the reader's buffer is full, the kernel shows the same task again.
  if (bpf_seq_write(ctx->meta->seq, &listed, sizeof(listed)) == 0 && vcpu) vcpu->reported = until;
  return 0;
}
