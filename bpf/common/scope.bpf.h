// The processes that --pid limits recording to. The sampler keeps the map up to date; other
// objects are given its descriptor.
#pragma once

#include "bpf/common/maps.bpf.h"

// Process id -> its leader's start time, or 0 for a process that was there before the daemon.
HASH_MAP(scope, __u32, __u64);

static __always_inline bool in_scope(__u32 pid) { return bpf_map_lookup_elem(&scope, &pid) != 0; }
