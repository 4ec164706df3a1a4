// Writes the table that trace_table.h describes.
//
// The daemon reads a generation while programs run on other CPUs, and no lock is taken. It stores a
// new epoch, and then waits for each lane's `passes` to be even or to change. That relies on two
// orderings, which the architecture provides:
//   1. A full fence between making `passes` odd and reading the epoch. Either the daemon sees the
//      odd count and waits, or the program sees the new epoch and writes the other generation.
//   2. A release when `passes` becomes even, so that the daemon then sees all that the run wrote.
#pragma once

#include "bpf/arch/arch.bpf.h"
#include "bpf/common/current.bpf.h"
#include "bpf/common/places.bpf.h"
#include "bpf/common/scope.bpf.h"
#include "bpf/tracers/trace_table.h"

#include <bpf/bpf_tracing.h>

char LICENSE[] SEC("license") = "Dual BSD/GPL";

#define TRACE_TABLE_PROBES 6
#define WORDS_OF(type) (sizeof(type) / sizeof(__u64))
// One run in this many is timed, since reading the clock is much of what a run costs.
#define COST_SAMPLING 16

const volatile struct trace_table_settings settings = {};
volatile struct trace_table_control control = {};

// The daemon sets the size of a value, so the value has no type here.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE);
  __uint(max_entries, 1);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, sizeof(__u64));
} parts SEC(".maps");

SHARED_ARRAY(lanes, struct trace_table_lane);

// Room for any tracer's site.
struct trace_table_site {
  __u64 words[TRACE_TABLE_SITE_WORDS];
};

static __always_inline __u64 later(__u64 one, __u64 other) { return one > other ? one : other; }
static __always_inline __u64 elapsed(__u64 from, __u64 to) { return to > from ? to - from : 0; }

static __always_inline bool neither(const void* one, const void* other) {
  if (one) return false;
  PIN(other);
  return !other;
}

static __always_inline bool is_recorded(const struct task_struct* task) {
  return !settings.scoped || in_scope(FIELD(task, tgid));
}

// One run of a program.
struct trace_table_run {
  struct trace_table_lane* lane;
  __u64 now;
  __u32 part;
};

static __always_inline struct trace_table_lane* own_lane(__u32 lane) {
  return element(&lanes, bpf_get_smp_processor_id() * TRACE_TABLE_LANES + lane);
}

static __always_inline void count_cost(struct trace_table_lane* lane, __u64 started) {
  if ((mix(0, started) >> 40) % COST_SAMPLING != 0) return;
  lane->cost += (bpf_ktime_get_ns() - started) * COST_SAMPLING;
}

// Only during a run. A CPU without a place has no part, so all that it would add to one is counted
// as lost.
static __always_inline __u32 own_part(__u32 lane) {
  return (own_place() * settings.lanes + lane) * 2 + (control.epoch & 1);
}

// If it returns true, end_run() must follow.
static __always_inline bool begin_run(struct trace_table_run* run, __u32 lane, __u64 now) {
  run->lane = own_lane(lane);
  if (!run->lane) return false;
  // Another run is writing this lane. That happens only where tracepoint programs can be preempted.
  if (run->lane->passes & 1) {
    run->lane->lost++;
    return false;
  }
  increment_with_fence(&run->lane->passes);
  run->now = now;
  run->part = own_part(lane);
  return true;
}

static __always_inline void end_run(const struct trace_table_run* run) {
  count_cost(run->lane, run->now);
  increment_with_release(&run->lane->passes);
}

static __always_inline bool has_part(const struct trace_table_run* run) {
  return element(&parts, run->part) != 0;
}

static __always_inline __u64 words_in_use(__u32 number) {
  const __u64* part = element(&parts, number);
  return part ? settings.slots / 2 + part[0] : 0;
}

// Whether three quarters of the part are in use.
static __always_inline bool is_nearly_full(const struct trace_table_run* run) {
  return words_in_use(run->part) > settings.words - settings.words / 4;
}

// Null unless that many words lie inside the part.
static __always_inline void* words_at(__u64* part, __u64 at, __u32 words) {
  PIN(at);
  if (at > settings.words - words) return 0;
  PIN(at);
  return part + at;
}

static __always_inline __u32* slot_at(__u64* part, __u64 hash, __u32 probe) {
  return (__u32*)(part + 1) + (((hash >> 32) + probe) & (settings.slots - 1));
}

// The functions below are global, so the verifier checks each once and not once per call.

// The word at which the entry starts, or 0.
__noinline __u32 find_entry(__u32 number, __u64 hash) {
  __u64* part = element(&parts, number);
  if (!part) return 0;
  for (__u32 probe = 0; probe < TRACE_TABLE_PROBES; probe++) {
    const __u32 at = *slot_at(part, hash, probe);
    const struct trace_table_entry* entry = words_at(part, at, WORDS_OF(*entry));
    if (at == 0 || !entry) break;
    if (entry->hash == hash) return at;
  }
  return 0;
}

// The word at which a new entry starts, or 0 if the part is full. If every probed slot is taken,
// the last is overwritten. That slot's old entry stays in the part, and is stored a second time if
// it recurs.
__noinline __u32 add_entry(__u32 number, __u64 hash, __u32 words) {
  __u64* part = element(&parts, number);
  if (!part) return 0;
  const __u64 at = 1 + settings.slots / 2 + part[0];
  struct trace_table_entry* entry = words_at(part, at, WORDS_OF(*entry) + TRACE_TABLE_SITE_WORDS);
  if (!entry) return 0;
  *entry = (struct trace_table_entry){.hash = hash, .words = words};
  part[0] += words;
  __u32 probe = 0;
  while (probe < TRACE_TABLE_PROBES - 1 && *slot_at(part, hash, probe) != 0) probe++;
  *slot_at(part, hash, probe) = at;
  return at;
}

__noinline __u32 bucket_of(__u64 duration) {
  __u64 shift = 0;
#pragma unroll
  for (__u32 step = 32; step > 0; step /= 2) {
    // All ones if more than a bucket's bits are left after this step. A branch would multiply the
    // verifier's paths.
    __s64 more = -(__s64)(duration >> step >> TRACE_TABLE_BUCKET_BITS);
    PIN(more);
    const __u64 by = step & (more >> 63);
    duration >>= by;
    shift += by;
  }
  return (shift << TRACE_TABLE_BUCKET_BITS) + duration;
}

// Counts one occurrence. `share` is the part of its duration that no listing has reported yet.
// Returns 0 if the site is not in the part, or the part is full.
__noinline int add_to_cell(__u32 number, __u64 site_hash, __u64 duration, __u64 share, __u64 now) {
  __u64* part = element(&parts, number);
  if (!part) return 0;
  const __u32 bucket = bucket_of(duration);
  const __u64 hash = mix(site_hash, bucket + 1);
  __u32 at = find_entry(number, hash);
  struct trace_table_cell* cell = words_at(part, at, WORDS_OF(*cell));
  if (at != 0 && cell) {
    cell->count++;
    cell->total += share;
    cell->last = now;
    if (duration < cell->shortest) cell->shortest = duration;
    if (duration > cell->longest) cell->longest = duration;
    return 1;
  }
  const __u32 site = find_entry(number, site_hash);
  if (site == 0) return 0;
  at = add_entry(number, hash, WORDS_OF(*cell));
  cell = words_at(part, at, WORDS_OF(*cell));
  if (at == 0 || !cell) return 0;
  cell->entry.site = site;
  cell->entry.bucket = bucket;
  cell->count = 1;
  cell->total = share;
  cell->shortest = cell->longest = duration;
  cell->first = cell->last = now;
  return 1;
}

static __always_inline void add_site(__u32 number, __u64 hash, const void* site, __u64 words) {
  __u64* part = element(&parts, number);
  __u64 bytes = words * sizeof(__u64);
  PIN(bytes);
  if (!part || bytes > sizeof(struct trace_table_site)) return;
  PIN(bytes);
  const __u32 at = add_entry(number, hash, WORDS_OF(struct trace_table_entry) + words);
  struct trace_table_entry* entry = words_at(part, at, WORDS_OF(*entry) + TRACE_TABLE_SITE_WORDS);
  if (at != 0 && entry) bpf_probe_read_kernel(entry + 1, bytes, site);
}

// False if the site has yet to be described, with tally_new().
static __always_inline bool tally(const struct trace_table_run* run, __u64 hash, __u64 duration,
                                  __u64 share) {
  return add_to_cell(run->part, hash, duration, share, run->now) != 0;
}

static __always_inline void tally_new(const struct trace_table_run* run, __u64 hash,
                                      const void* site, __u32 words, __u64 duration, __u64 share) {
  add_site(run->part, hash, site, words);
  if (!tally(run, hash, duration, share)) run->lane->lost++;
}

// Sites are too large for the BPF stack. Each lane builds its own here. The CPUs without a place
// share theirs, which is harmless: they store nothing, and one listing runs at a time.
CPU_ARRAY(drafts, struct trace_table_site, TRACE_TABLE_LANES);

// Mixes the first words of a lane's draft into `hash`.
__noinline __u64 hash_draft(__u32 lane, __u64 words, __u64 hash) {
  const struct trace_table_site* site = cpu_element(drafts, lane);
  if (!site) return 0;
  for (__u32 i = 0; i < TRACE_TABLE_SITE_WORDS && i < words; i++) hash = mix(hash, site->words[i]);
  return hash;
}
