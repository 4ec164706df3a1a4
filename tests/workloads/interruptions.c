// interruptions FILE
//
// Spins on the clock, and counts in FILE's first 8 bytes the nanoseconds that no interrupt took.
// Prints "ready" first.
#include "progress.h"

int main(int argc, char** argv) {
  // Reading the clock takes far less than the first. Past the second, the CPU was given to another
  // task, or the hypervisor took it, which would drown the interrupts in noise.
  const double shortest = 0.5e-6;
  const double longest = 300e-6;
  if (argc != 2) return 2;
  _Atomic uint64_t* progress = map_progress(argv[1]);
  announce("ready");
  const double began = now();
  double lost = 0;
  for (double last = began;;) {
    const double time = now();
    if (time - last > shortest && time - last < longest) lost += time - last;
    last = time;
    atomic_store_explicit(progress, (uint64_t)((time - began - lost) * 1e9), memory_order_relaxed);
  }
}
