// Calls through a thunk in a page without a symbol, laid out as x86's ITS mitigation does it. The
// kernel makes such thunks only on processors with enhanced IBRS, which QEMU does not emulate.
#include "burner.h"

// The kernel does not export these, so the test passes their addresses.
static unsigned long allocate, protect, release;
module_param(allocate, ulong, 0);
module_param(protect, ulong, 0);
module_param(release, ulong, 0);
MODULE_PARM_DESC(allocate, "the address of execmem_alloc");
MODULE_PARM_DESC(protect, "the address of set_memory_rox");
MODULE_PARM_DESC(release, "the address of execmem_free");

#define MODULE_TEXT 0
#define THUNK_OFFSET 32

static u8* page;

static NAMED void its_thunk_target(void) { barrier(); }

static NAMED int its_thunk_thread(void* unused) {
  void (*thunk)(void (*)(void)) = (void*)(page + THUNK_OFFSET);
  while (keep_burning()) {
    for (int i = 0; i < 1000; i++) thunk(its_thunk_target);
  }
  return 0;
}

static int __init its_thunk_init(void) {
  if (!allocate || !protect || !release) return -EINVAL;
  page = ((void* (*)(int, size_t))allocate)(MODULE_TEXT, PAGE_SIZE);
  if (!page) return -ENOMEM;
  memset(page, 0xcc, PAGE_SIZE);
  memcpy(page + THUNK_OFFSET, "\xff\xe7", 2);  // jmp *%rdi
  ((int (*)(void*, int))protect)(page, 1);
  return start_burner(its_thunk_thread);
}

static void __exit its_thunk_exit(void) {
  stop_burner();
  ((void (*)(void*))release)(page);
}

module_init(its_thunk_init);
module_exit(its_thunk_exit);
MODULE_DESCRIPTION("kheat test: calls through a thunk that has no symbol");
