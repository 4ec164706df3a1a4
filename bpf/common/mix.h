// The hash of the BPF programs, which the daemon and the helper repeat.
#pragma once

#include <linux/types.h>

// Adds a word to a hash.
static inline __attribute__((always_inline)) __u64 mix(__u64 hash, __u64 word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
  return hash ^ (hash >> 29);
}
