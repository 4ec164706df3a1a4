// The program that runs at each sample, and the two that follow a process tree for --pid.
#pragma once

#define WALKS_USER_STACKS

#include "bpf/arch/arch.bpf.h"
#include "bpf/common/scope.bpf.h"
#include "bpf/common/system_calls.bpf.h"
#include "bpf/common/tasks.bpf.h"
#include "bpf/sampler/clients.bpf.h"
#include "bpf/sampler/context.bpf.h"
#include "bpf/sampler/tables.bpf.h"
#include "bpf/unwind/user_stack.bpf.h"

#include <bpf/bpf_tracing.h>

char LICENSE[] SEC("license") = "Dual BSD/GPL";

__u64 scope_overflows = 0;

static __always_inline __u64 hash_thread(__u64 hash, const struct sample_thread* thread) {
  const __u64* words = (const __u64*)thread;
#pragma nounroll
  for (__u32 i = 0; i < sizeof(*thread) / sizeof(__u64); i++) hash = mix(hash, words[i]);
  return hash;
}

// Adds the place's sample to its row, or counts why it cannot.
__noinline int store_sample(__u32 place, __u32 epoch, __u64 code_generation) {
  struct table_part part = {.place = place, .epoch = epoch, .number = place * 2 + (epoch & 1)};
  part.tally = element(&tallies, part.number);
  struct sample_scratch* sample = element_at(scratch, place, 0);
  const struct user_walk* walk = walk_at(place);
  if (!sample || !walk || !part.tally) return 0;
  struct sample_row* fresh = &sample->row;

  const __u64 kernel_hash = hash_stack(place, KERNEL_STACK, fresh->kernel_depth);
  prefetch_slot(place, kernel_hash);
  const __u64 user_hash = hash_stack(place, USER_STACK, fresh->user_depth);
  prefetch_slot(place, user_hash);
  __u64 hash = hash_thread(mix(mix(~settings.seed, kernel_hash), user_hash), &fresh->thread);
  hash = mix(mix(hash, code_generation), walk->stack.epoch);
  hash = mix(mix(hash, fresh->client), fresh->system_call);
  hash = mix(hash, (__u64)fresh->context << 32 | fresh->leaf_flags << 8 | fresh->user_end);
#pragma unroll
  for (__u32 i = 0; i < LEAF_WORDS; i++) hash = mix(hash, fresh->leaf_words[i]);

  struct index_slot* slot = element(&slots, find_slot(place, hash, epoch));
  if (slot && slot->epoch == epoch && slot->hash == hash) {
    struct sample_row* row = element(&rows, part.number * settings.rows + slot->entry);
    if (row) {
      row->samples++;
      row->period += fresh->period;
      row->last = fresh->last;
      return 0;
    }
  }

  const __u32 index = part.tally->rows_used;
  struct sample_row* row = element(&rows, part.number * settings.rows + index);
  if (index >= settings.rows || !row) {
    part.tally->lost[LOST_ROWS_FULL]++;
    return 0;
  }

  // A whole user stack may use only three quarters of the chunks. The rest are kept for kernel
  // stacks, and for user stacks that are cut to one chunk.
  const __u32 limit = settings.chunks;
  const long kernel_chunk =
      store_stack(&part, KERNEL_STACK, fresh->kernel_depth, kernel_hash, limit);
  long user_chunk = store_stack(&part, USER_STACK, fresh->user_depth, user_hash, limit - limit / 4);
  if (user_chunk < 0) {
    if (fresh->user_depth > CHUNK_FRAMES) {
      fresh->user_depth = CHUNK_FRAMES;
      fresh->user_end = USER_STACK_NO_ROOM;
    }
    user_chunk = store_stack(&part, USER_STACK, fresh->user_depth,
                             hash_stack(place, USER_STACK, fresh->user_depth), limit);
  }
  if (kernel_chunk < 0 || user_chunk < 0) {
    part.tally->lost[LOST_CHUNKS_FULL]++;
    return 0;
  }

  fresh->kernel_chunk = kernel_chunk;
  fresh->user_chunk = user_chunk;
  *row = *fresh;
  part.tally->rows_used = index + 1;
  // The stacks may have taken the slot that was free a moment ago.
  slot = element(&slots, find_slot(place, hash, epoch));
  if (slot) *slot = (struct index_slot){.hash = hash, .epoch = epoch, .entry = index};
  return 0;
}

// Says in the place's sample, which has its context, who was running and for whom.
__noinline int describe_current_task(__u32 place) {
  struct sample_scratch* sample = element_at(scratch, place, 0);
  if (!sample) return 0;
  const struct task_struct* task = current_task();
  struct sample_row* row = &sample->row;
  describe_task(task, &row->thread);
  note_work_queue(task, &row->thread);
  const bool may_have_client = row->thread.kind != USER_THREAD && row->context == SAMPLE_KTHREAD;
  row->client = may_have_client ? client_of(task, &row->thread) : 0;
  return 0;
}

// Adds the time since `started` to the tally. In an NMI the clock may step back a little.
static __always_inline int finish_sample(struct sampler_tally* tally, __u64 started) {
  const __s64 spent = bpf_ktime_get_ns() - started;
  if (spent > 0) tally->own_ns += spent;
  return 0;
}

// A process stays in the scope for life, so the one of this CPU's last stored sample needs no
// lookup.
static __always_inline bool is_recorded(const struct task_struct* task,
                                        const struct sample_thread* last) {
  const __u32 pid = FIELD(task, tgid);
  if (pid != 0 && pid == last->pid &&
      FIELD(FIELD(task, group_leader), start_time) == last->started) {
    return true;
  }
  return in_scope(pid);
}

// Returns 0, so that the kernel writes no sample record.
static __always_inline int take_sample(struct bpf_perf_event_data* ctx, enum walkers walkers) {
  const __u64 now = bpf_ktime_get_ns();
  const volatile struct sampler_control* block = element(&control, 0);
  if (!block) return 0;
  const __u32 epoch = block->epoch;
  const __u32 place = own_place();
  const __u32 part = place * 2 + (epoch & 1);
  struct sampler_tally* tally = element(&tallies, part);
  struct sample_scratch* sample = element_at(scratch, place, 0);
  struct user_walk* walk = walk_at(place);
  if (!tally || !sample || !walk) return 0;

  struct task_struct* task = current_task();
  const __u32 preempt_count = read_preempt_count();
  enum sample_context context = context_of(ctx, task, preempt_count);
  const __u64 period = ctx->sample_period;
  if (is_maskable(preempt_count)) tally->maskable = 1;
  tally->all_samples++;
  tally->all_period += period;
  if (context != SAMPLE_IDLE) tally->busy_period += period;
  if (settings.scoped && !is_recorded(task, &sample->row.thread)) return finish_sample(tally, now);

  tally->received++;
  // With preempt_count, an idle sample is known to be idle and needs no row. Without it, only the
  // stack tells an idle CPU from one that serves an interrupt.
  if (context == SAMPLE_IDLE && preempt_count != 0) {
    tally->idle++;
    return finish_sample(tally, now);
  }

  prefetch(sample, __builtin_offsetof(struct sample_scratch, kernel.chunks[2]));
  prefetch(element(&rows, part * settings.rows + tally->rows_used), sizeof(struct sample_row));
  prefetch(element(&chunks, part * settings.chunks + tally->chunks_used), 1);
  if (has_user_side(task)) prefetch_walk(place);

  struct sample_row* row = &sample->row;
  __u64 code_generation = 0;
  row->kernel_depth = 0;
  long bytes = 0;
  if (context != SAMPLE_USER) {
    bytes = bpf_get_stack(ctx, &sample->kernel, KERNEL_STACK_DEPTH * sizeof(__u64), 0);
  }
  // The kernel gives no stack while KVM handles the interrupt that ended a guest's run. A task is
  // marked as a vCPU for longer than that, so a sample with a stack is in the host's own code.
  if (context == SAMPLE_GUEST && bytes > 0) context = kernel_context_of(task);
  if (context != SAMPLE_USER && context != SAMPLE_GUEST) {
    if (bytes <= 0) sample->kernel.chunks[0].frames[0] = sampled_address(ctx);
    row->kernel_depth = bytes > 0 ? bytes / sizeof(__u64) : 1;
    code_generation = block->merge_kernel ? block->code_generation : now;
  }
  __builtin_memset(row->leaf_words, 0, sizeof(row->leaf_words));
  row->leaf_flags = bytes > 0 ? read_leaf(ctx, row->kernel_depth, row->leaf_words) : 0;
  row->context = context;
  row->first = row->last = now;
  row->period = period;
  row->samples = 1;
  describe_current_task(place);
  row->system_call = context == SAMPLE_SYSCALL && is_system_call_current(ctx, task)
                         ? system_call_of(task)
                         : SYSTEM_CALL_UNKNOWN;

  struct user_stack* user = &walk->stack;
  user->depth = 0;
  user->end = USER_STACK_NONE;
  user->epoch = 0;
  user->mapping_checksum = user->inode_checksum = 0;
  if (row->context != SAMPLE_GUEST && has_user_side(task)) {
    walk_user_stack(ctx, task, place, user, walkers);
  }
  row->user_depth = user->depth;
  row->user_end = user->end;
  row->inode_checksum = user->inode_checksum;
  row->mapping_checksum =
      user->mapping_checksum & MAPPING_CHECKSUM_VALID ? user->mapping_checksum : 0;
  store_sample(place, epoch, code_generation);
  return finish_sample(tally, now);
}

SEC("perf_event")
int kheat_sample(struct bpf_perf_event_data* ctx) { return take_sample(ctx, ALL_WALKERS); }

// For a process tree in which no runtime has been met. It loads in a third of the time.
SEC("perf_event")
int kheat_native(struct bpf_perf_event_data* ctx) { return take_sample(ctx, NATIVE_WALKER); }

// A perf event's program cannot be replaced without a gap. So where the sampler may change, events
// run kheat_dispatch, which goes on to the program that the daemon has put here.
DECLARE_MAP(chosen_sampler, BPF_MAP_TYPE_PROG_ARRAY, 0, __u32, __u32, 1);

SEC("perf_event")
int kheat_dispatch(struct bpf_perf_event_data* ctx) {
  bpf_tail_call(ctx, &chosen_sampler, 0);
  return 0;
}

// These two are not tp_btf, for which libbpf would parse the kernel's BTF a second time.
SEC("raw_tp/sched_process_fork")
int BPF_PROG(kheat_fork, struct task_struct* parent, struct task_struct* child) {
  const __u32 pid = BPF_CORE_READ(child, tgid);
  const __u64 started = BPF_CORE_READ(child, start_time);
  if (BPF_CORE_READ(child, pid) != pid) return 0;
  if (!in_scope(BPF_CORE_READ(parent, tgid))) {
    // A process outside the scope may reuse the pid of a member that kheat_free has not removed
    // yet.
    if (in_scope(pid)) bpf_map_delete_elem(&scope, &pid);
  } else if (bpf_map_update_elem(&scope, &pid, &started, BPF_ANY) != 0) {
    increment(&scope_overflows);
  }
  return 0;
}

SEC("raw_tp/sched_process_free")
int BPF_PROG(kheat_free, struct task_struct* task) {
  // Only a leader's id is in the map.
  const __u32 pid = BPF_CORE_READ(task, pid);
  const __u64* started = bpf_map_lookup_elem(&scope, &pid);
  if (!started || BPF_CORE_READ(task, tgid) != pid) return 0;
  if (*started == 0 || *started == BPF_CORE_READ(task, start_time)) {
    bpf_map_delete_elem(&scope, &pid);
  }
  return 0;
}
