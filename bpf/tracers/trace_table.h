// What every tracer shares with the daemon: a table of durations, by site.
//
// The table is one array with a part for each CPU's place, lane and generation. A lane is a set of
// programs that never interrupt each other, so a part has one writer. A part is a run of 64-bit
// words: the number of words in use, an index of 32-bit slots, and then entries. An entry is a site
// or a cell. A site says what was timed, such as a handler or a stack, in the tracer's own struct.
// A cell adds up the site's durations that fall into one histogram bucket.
#pragma once

#include <linux/types.h>

#define TRACE_TABLE_LANES 4
#define TRACE_TABLE_SITE_WORDS 352
// Each power of two is cut into 1 << TRACE_TABLE_BUCKET_BITS buckets.
#define TRACE_TABLE_BUCKET_BITS 3

// Fixed before the programs are loaded.
struct trace_table_settings {
  __u32 words;  // of a part
  __u32 slots;  // a power of two
  __u32 lanes;  // how many lanes have parts; the other lanes only count their cost
  __u32 scoped;
};

struct trace_table_control {
  __u64 threshold;  // waits only: the shortest wait that gets a stack
  __u32 epoch;      // 0 until all programs are attached; its lowest bit picks the generation
  __u32 unused;
};

// One lane of one CPU. Its counters are never reset.
struct trace_table_lane {
  __u64 passes;  // odd while a program writes
  __u64 cost;
  __u64 lost;
  // For a tracer with a budget: see budget.bpf.h.
  __u64 thinned;  // occurrences that had only a chance of being recorded
  __s64 credit;
  __u64 credited;  // when
  __u64 tick;
  __u64 random;
};

// How the walk of a site's user stack went: see bpf/unwind/user_stack.h.
struct walk_summary {
  __u32 mapping_checksum;
  __u16 inode_checksum;
  __u16 end;  // enum user_stack_end
};

struct trace_table_entry {
  __u64 hash;
  __u32 site;   // of a cell: the word at which its site starts. 0 for a site.
  __u16 words;  // with this header
  __u16 bucket;
};

struct trace_table_cell {
  struct trace_table_entry entry;
  __u64 count;
  __u64 total;
  __u64 shortest;
  __u64 longest;
  __u64 first;
  __u64 last;
};
