// How the sampler and the tracers describe a thread to the daemon.
#pragma once

#include <linux/types.h>

// Marks the id of a cgroup in a v1 hierarchy, where the numbers are the same as in v2.
#define CGROUP_IS_V1 (1ULL << 63)

struct sample_thread {
  __u64 started;
  __u64 cgroup;
  __u32 pid;
  __u32 tid;
  __u64 exec_id;
  __u64 name[2];
  __u64 process_name[2];
};
