// Keeps a CPU busy in the core kernel's crc32_le, with next to no time in its own code.
#include <linux/crc32.h>

#include "burner.h"

static u8 block[1 << 16];
static u32 checksum;

static NAMED void via_core_checksum(void) { checksum = crc32_le(checksum, block, sizeof(block)); }

static int via_core_thread(void* unused) {
  while (keep_burning()) via_core_checksum();
  return 0;
}

static int __init via_core_init(void) { return start_burner(via_core_thread); }

module_init(via_core_init);
module_exit(stop_burner);
MODULE_DESCRIPTION("kheat test: burns CPU in core kernel functions");
