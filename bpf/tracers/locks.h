// What the tracer of lock waits shares with the daemon.
#pragma once

#include "bpf/common/thread.h"

#define LOCK_KERNEL_DEPTH 64
#define LOCK_SYMBOL_BYTES 96

// The kernel's own, as contention_begin passes them. A semaphore has none.
enum contention_flag {
  CONTENTION_SPIN = 1 << 0,
  CONTENTION_READ = 1 << 1,
  CONTENTION_WRITE = 1 << 2,
  CONTENTION_RT = 1 << 3,
  CONTENTION_PER_CPU = 1 << 4,
  CONTENTION_MUTEX = 1 << 5,
};

// Locks that have no symbol, and are recognised by the structure that they are in.
enum known_lock {
  KNOWN_NONE,
  KNOWN_MMAP_LOCK,
  KNOWN_PAGE_TABLE_LOCK,
  KNOWN_SIGLOCK,
  KNOWN_FILE_LOCK,
  KNOWN_I_RWSEM,
  KNOWN_I_LOCK,
  KNOWN_I_PAGES,
  KNOWN_I_MMAP_RWSEM,
  KNOWN_ZONE_LOCK,
  KNOWN_LOCKS,
};

enum lock_holder_kind { HOLDER_UNKNOWN, HOLDER_THREAD, HOLDER_OUTSIDER, HOLDER_READERS };

// Who held the lock as the wait began. Texts are padded with zeros.
struct lock_holder {
  __u32 pid;
  __u32 tid;
  __u64 name[2];
  __u64 process_name[2];
};

// Followed by the kernel frames, leaf first.
struct lock_site {
  struct sample_thread thread;
  struct lock_holder holder;
  // The kernel's own "%pS" for a static lock: "name+0x0/0x20 [module]". Otherwise zeros.
  char symbol[LOCK_SYMBOL_BYTES];
  __u16 system_call;
  __u8 flags;        // of enum contention_flag
  __u8 known;        // enum known_lock
  __u8 holder_kind;  // enum lock_holder_kind
  __u8 thinning;     // see budget.bpf.h
  __u16 kernel_depth;
};
