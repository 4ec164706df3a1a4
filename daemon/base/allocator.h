#pragma once

namespace kheat {

// Makes malloc give freed memory back soon, except what the next window of this many CPUs will need
// again. Call it before any thread starts.
void size_heap_for(int cpus);

// Gives the heap's free pages back to the kernel.
void trim_heap();

}  // namespace kheat
