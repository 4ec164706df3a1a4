// Keeps what a tracer spends on stacks within a share of each CPU, however hot its event is.
//
// Each CPU has a token bucket of nanoseconds. While it holds credit, every occurrence is recorded.
// In debt, an occurrence has one chance in 2^thinning, and then stands for that many. The chance
// halves as the debt grows, so spending settles at the rate of the refill. It is fixed before the
// draw, so estimates are unbiased, and a draw cannot fall into step with a periodic workload.
#pragma once

#include "bpf/sampler/sampler.h"
#include "bpf/tracers/trace_table.bpf.h"

// Nanoseconds, of which a second brings 20 ms.
#define BUDGET_DIVISOR 50
#define MOST_CREDIT 100000000
#define DEBT_PER_HALVING 2000000
#define MOST_THINNING 24
// The second half of a part is paid for too, so that many distinct stacks are thinned before they
// are lost. That half costs more than a CPU can borrow between two drains.
#define PRICE_OF_PART 200000000

#define NOT_RECORDED (-1)

// The sampler's control block, under a name that tracers do not use for their own.
SHARED_ARRAY(sampling, struct sampler_control);

// Part of each site's hash, so that two tenants of one address never share a site.
static __always_inline __u64 code_generation(void) {
  const struct sampler_control* block = element(&sampling, 0);
  return block ? block->code_generation : 0;
}

// The thinning of this occurrence, or NOT_RECORDED. The clock is read once a tick.
static __always_inline int draw_thinning(struct trace_table_lane* lane) {
  const __u64 tick = bpf_jiffies64();
  if (tick != lane->tick) {
    const __u64 now = bpf_ktime_get_ns();
    const __s64 credit = lane->credit + elapsed(lane->credited, now) / BUDGET_DIVISOR;
    lane->credit = credit < MOST_CREDIT ? credit : MOST_CREDIT;
    lane->credited = now;
    lane->tick = tick;
    lane->random += now;
  }
  if (lane->credit >= 0) return 0;
  const __u64 halvings = 1 + (__u64)-lane->credit / DEBT_PER_HALVING;
  const __u32 thinning = halvings < MOST_THINNING ? halvings : MOST_THINNING;
  lane->thinned++;
  lane->random = lane->random * 6364136223846793005ULL + 1442695040888963407ULL;
  return lane->random >> (64 - thinning) == 0 ? thinning : NOT_RECORDED;
}

// A hypervisor or a long interrupt can take the CPU away from a program, which is not its cost.
static __always_inline void pay_for_time(struct trace_table_lane* lane, __u64 started) {
  const __u64 spent = bpf_ktime_get_ns() - started;
  lane->credit -= spent < DEBT_PER_HALVING ? spent : DEBT_PER_HALVING;
}

// For a new site of so many words in this part.
static __always_inline void pay_for_room(struct trace_table_lane* lane, __u32 number, __u64 words) {
  if (words_in_use(number) <= settings.words / 2) return;
  if (lane->credit > 0) lane->credit = 0;
  lane->credit -= (words + WORDS_OF(struct trace_table_cell)) * (PRICE_OF_PART / settings.words);
}
