// How the sampler and the tracers describe a thread to the daemon.
#pragma once

#include <linux/types.h>

// Marks the id of a cgroup in a v1 hierarchy, where the numbers are the same as in v2.
#define CGROUP_IS_V1 (1ULL << 63)

// A task's own name is cut after this many bytes.
#define LONGEST_COMM 15

enum thread_kind { USER_THREAD, KERNEL_THREAD, QUEUE_WORKER };

// Texts are padded with zeros.
struct sample_thread {
  __u64 started;
  __u64 cgroup;
  __u32 pid;
  __u32 tid;
  __u32 exec_id;
  __u32 kind;  // enum thread_kind
  __u64 name[2];
  // By kind. A kernel thread is a process of its own.
  union {
    __u64 process_name[2];
    __u64 rest_of_name[6];  // what was cut from `name`
    struct {
      __u64 rest_of_name[2];
      __u64 queue[4];  // of the item that it is working on, as ps shows it
    } worker;
  };
};

// The system call that a thread is in: one of these, plus its number for the last two.
#define SYSTEM_CALL_UNKNOWN 0  // or in none
#define SYSTEM_CALL_KILLED 1  // the registers may still show one, but a signal is ending the thread
#define SYSTEM_CALL_NATIVE 1024  // also the limit of the numbers
#define SYSTEM_CALL_32_BIT 2048
