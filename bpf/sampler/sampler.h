// What the sampler shares with the daemon.
//
// Each table is one array, cut into a part for each CPU's place and each of two generations. The
// program never runs twice at once on a CPU, so it needs no atomics, and CPUs write to no common
// cache line. The daemon raises `epoch` to flip the generations, and reads the idle one through
// mmap.
#pragma once

#include <linux/types.h>

#include "bpf/common/thread.h"
#include "bpf/sampler/leaf.h"

#define KERNEL_STACK_DEPTH 128
#define CHUNK_FRAMES 8

// In place of a user_stack_end: the table was nearly full, so only the leaf end was kept.
#define USER_STACK_NO_ROOM 255

// Fixed before the program is loaded. The sizes are per CPU and generation.
struct sampler_settings {
  __u64 seed;
  __u32 rows;
  __u32 chunks;
  __u32 slots;  // a power of two
  __u32 scoped;
};

// Where the items of modules' work queues keep what leads to their cgroup, in bytes from their
// work_struct unless it says otherwise. 0 until the daemon has looked it up.
struct work_layouts {
  __s32 crypt_bio;    // dm-crypt: the bio that it encrypts or decrypts
  __s32 dm_io;        // from such a bio: the device mapper's record of the request
  __s32 dm_bio;       // in that record: the bio as it was submitted
  __s32 btrfs_state;  // btrfs: the cgroup_subsys_state of the chunk that it compresses
  __s32 btrfs_flags;
};

struct sampler_control {
  __u64 code_generation;  // raised whenever a module comes or goes
  __u32 epoch;            // never 0; its lowest bit picks the generation
  __u32 merge_kernel;     // 0 while code can change unannounced: each kernel sample gets a row
  struct work_layouts work_layouts;
};

// The first six are kheat::Context.
enum sample_context {
  SAMPLE_USER,
  SAMPLE_SYSCALL,
  SAMPLE_KTHREAD,
  SAMPLE_SOFTIRQ,
  SAMPLE_HARDIRQ,
  SAMPLE_GUEST,
  SAMPLE_IDLE,
};

// The first two of kheat::Loss.
enum sample_loss { LOST_ROWS_FULL, LOST_CHUNKS_FULL, LOSS_REASONS };

struct sampler_tally {
  __u64 all_period;   // of every sample, also those outside the scope
  __u64 busy_period;  // of those that were not idle
  __u32 all_samples;
  __u32 received;  // inside the scope: stored + idle + lost
  __u32 idle;
  __u32 lost[LOSS_REASONS];
  __u32 rows_used;
  __u32 chunks_used;
  __u32 maskable;  // 1 if a sample is known to have come in an ordinary interrupt, not an NMI
  __u64 own_ns;    // spent in the program, on every sample
  __u64 to_cache_line;
};

// A stack takes consecutive chunks, leaf first.
struct stack_chunk {
  __u64 frames[CHUNK_FRAMES];
};

struct sample_row {
  struct sample_thread thread;
  __u64 client;  // the cgroup that a kernel thread works for, or 0
  __u64 first;
  __u64 last;
  __u64 period;
  __u64 leaf_words[LEAF_WORDS];
  __u32 samples;
  __u32 kernel_chunk;
  __u32 user_chunk;
  __u8 kernel_depth;
  __u8 leaf_flags;
  __u16 user_depth;
  __u8 context;   // enum sample_context
  __u8 user_end;  // enum user_stack_end
  // See MAPPING_CHECKSUM_COUNT.
  __u16 inode_checksum;
  __u32 mapping_checksum;
  __u32 system_call;  // see bpf/common/thread.h
};

// A slot counts as empty unless it has the current epoch, so the index never needs clearing.
struct index_slot {
  __u64 hash;
  __u32 epoch;
  __u32 entry;
};
