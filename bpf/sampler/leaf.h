// What the sampler notes about the running kernel function, where the kernel's unwinder may miss
// its caller. The daemon decides whether it did: see daemon/isa/leaf.h.
#pragma once

#include <linux/types.h>

// The top of the stack, or the link register and zeros. A word that cannot be code is 0.
#define LEAF_WORDS 3

// The kernel unwinds by frame pointer.
#define LEAF_BY_FRAME_POINTER 1
// The sample is in a thunk that the kernel wrote into a page of its own, with no symbol.
#define LEAF_IN_THUNK 2
// The kernel found no caller at all, as ORC does in a retpoline.
#define LEAF_ALONE 4
