// What the walkers of language runtimes share with the daemon.
//
// A script frame is one word of a user stack. From the top: a set bit, the runtime, the id of the
// object that describes the code, and a position in that code. The id is a hash of the process, the
// object's address and its stamp. A stamp is a hash of what tells the object from other tenants of
// its address. The walker reads no names: it sends each new object to the daemon, which has it read
// if it still has that stamp.
#pragma once

#include <linux/types.h>

#include "bpf/common/mix.h"

// These are kheat::Language. The last that a frame has room for is 6.
enum script_runtime { RUNTIME_NONE, RUNTIME_PYTHON, RUNTIME_JAVA, RUNTIME_JAVASCRIPT };
#define RUNTIME_MASK 7ULL

#define SCRIPT_POSITION_BITS 20
#define SCRIPT_ID_BITS 40
#define SCRIPT_RUNTIME_SHIFT (SCRIPT_POSITION_BITS + SCRIPT_ID_BITS)
// The position is not known, or is too large. This is also the mask of a position.
#define SCRIPT_NO_POSITION ((1U << SCRIPT_POSITION_BITS) - 1)
// A script frame of no runtime, which says that frames are missing at this point.
#define STACK_GAP (1ULL << 63)

// Addresses in user space have the top bit clear, and the kernel's have the top four bits set.
static inline __attribute__((always_inline)) int is_script_frame(__u64 word) {
  return word >= STACK_GAP && (word >> SCRIPT_RUNTIME_SHIFT & RUNTIME_MASK) != RUNTIME_MASK;
}

// An object in a process's memory. Each runtime gives `kind` and `extra` a meaning of its own.
struct script_object {
  __u64 address;
  __u64 extra;
  __u64 stamp;
  __u64 kind;
};

struct script_request {
  __u64 process;  // its key
  __u64 id;
  struct script_object object;
};

// One program image in one process. The low bits are free for its runtime.
static inline __attribute__((always_inline)) __u64 script_process_key(__u32 pid, __u32 exec_id,
                                                                      __u64 started) {
  return mix(mix(0, started), (__u64)exec_id << 32 | pid) & ~RUNTIME_MASK;
}

#define SCRIPT_LAYOUT_WORDS 64
#define SCRIPT_PROCESS_BUCKETS 256
#define SCRIPT_PROCESS_WAYS 8
#define SCRIPT_ASKED_BUCKETS 16384
#define SCRIPT_ASKED_WAYS 4
#define SCRIPT_HINTS 16384
#define SCRIPT_MEMOS 8192
#define SCRIPT_RING_BYTES (128 << 10)

#define SCRIPT_PROCESS_BUCKET(key) (((key) >> 32) % SCRIPT_PROCESS_BUCKETS)
#define SCRIPT_ASKED_BUCKET(id) ((id) % SCRIPT_ASKED_BUCKETS)
#define SCRIPT_ASKED_TAG(id) ((__u32)((id) >> 8) | 1)

// What a walker has worked out. `check` is a hash of the words and of all that they depend on, so a
// memo that is stale, another subject's or half written does not pass.
struct script_memo {
  __u64 check;
  __u64 words[2];
};

// It exists only once a runtime has been met. Nothing locks it: a race makes a request repeat, or
// gives a frame a stamp that no object has.
struct script_tables {
  // The attached processes: a key with its runtime, or 0.
  __u64 processes[SCRIPT_PROCESS_BUCKETS][SCRIPT_PROCESS_WAYS];
  // The ids that have been sent. The daemon clears one to have it sent again.
  __u32 asked[SCRIPT_ASKED_BUCKETS][SCRIPT_ASKED_WAYS];
  // What walkers have searched for, such as a thread's state. They check a hint before its use.
  __u64 hints[SCRIPT_HINTS];
  struct script_memo memos[SCRIPT_MEMOS];
  // For each of `processes`, where its runtime keeps things, in that runtime's own struct.
  __u64 layouts[SCRIPT_PROCESS_BUCKETS * SCRIPT_PROCESS_WAYS][SCRIPT_LAYOUT_WORDS];
};
