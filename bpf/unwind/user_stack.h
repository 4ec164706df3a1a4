// What the walker of user stacks shares with the daemon.
#pragma once

#include <linux/types.h>

// A multiple of 8.
#define USER_STACK_DEPTH 256

// Why a walk ended.
enum user_stack_end {
  USER_STACK_NONE,            // the task has no user side
  USER_STACK_FRAME_POINTERS,  // the kernel followed frame pointers, and checked none of them
  // The rest are from the BPF walker. Each frame that it gives is in executable memory, and all the
  // samples of a row had the same files at those addresses.
  USER_STACK_WHOLE,
  USER_STACK_TOO_DEEP,
  USER_STACK_NO_TABLE,    // a file's unwind table is not loaded yet
  USER_STACK_NO_RULE,     // neither an unwind rule nor a frame pointer leads on
  USER_STACK_UNREADABLE,  // the stack is not in memory
  USER_STACK_NOT_CODE,    // a return address is not in executable memory
  USER_STACK_IN_ENTRY,    // no frames: the user's registers or memory are not in place
  USER_STACK_ENDS,
};

// In place of an enum user_stack_end: a step of the walk succeeded.
#define WALK_GOES_ON 0

// The kernel does not report mremap, so the daemon's idea of a process's mappings can be wrong. To
// catch that, the walker makes a checksum of the mappings behind a stack's frames, and the daemon
// makes the same from the mappings that it knows.
//
// `mapping_checksum` starts at MAPPING_CHECKSUM_VALID, and adds the mapping's bias plus 1 for each
// frame that is in a file. Biases are multiples of a page, so the low bits count those frames. It
// is 0 if there is nothing to compare. `inode_checksum` is the sum of the files' inode numbers.
#define MAPPING_CHECKSUM_COUNT 0x7ff
#define MAPPING_CHECKSUM_VALID 0x800

enum user_walk_mode {
  USER_WALK_BY_KERNEL,  // the walker reads no user memory
  USER_WALK_FRAME_POINTERS,
  USER_WALK_TABLES,
};

struct user_walk_settings {
  __u32 mode;  // enum user_walk_mode
  __u32 page_bits;
  __u64 daemon_started;
  __u64 code_address_mask;  // takes the signature off a return address
};

// Slots for tables, and how many files can be bound to them.
#define USER_TABLE_SLOTS 8192
#define USER_TABLE_FILES 32768
// Added to a slot: the file has a language runtime, so the daemon wants to hear of its processes.
#define USER_TABLE_HAS_RUNTIME 0x10000
// In place of a slot: the memory holds JIT code, so frame pointers are all there is.
#define USER_TABLE_NONE 0xffffffff
// In place of a slot: the file needs a table, and has none.
#define USER_TABLE_MISSING 0xfffffffe

// The walker has met something that the daemon should look at now, while the process lives.
struct user_request {
  __u64 file_key;  // what to bind a table to; 0 for an old process, JIT code or a runtime
  __u64 time;
  __u64 started;
  __u64 address;
  __u64 bias;
  __u64 inode;
  __u64 size;
  __u32 pid;
  __u32 exec_id;
};
