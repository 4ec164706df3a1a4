// odd_stack [FILE]: sleeps for ever on a stack that is a shared mapping of the file, or that
// userfaultfd watches.
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "workload.h"

enum { kStackBytes = 1 << 16 };

static void* stack_in_file(const char* path) {
  const int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (file < 0 || ftruncate(file, kStackBytes) != 0) die(path);
  return mmap(NULL, kStackBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
}

static void* watched_stack(void) {
  void* stack = mmap(NULL, kStackBytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  const int watcher = (int)syscall(SYS_userfaultfd, O_CLOEXEC);
  struct uffdio_api api = {.api = UFFD_API};
  struct uffdio_register range = {.range = {(unsigned long)stack, kStackBytes},
                                  .mode = UFFDIO_REGISTER_MODE_MISSING};
  if (ioctl(watcher, UFFDIO_API, &api) != 0 || ioctl(watcher, UFFDIO_REGISTER, &range) != 0) {
    die("userfaultfd");
  }
  return stack;
}

static void on_odd_stack(void) {
  announce("ready");
  for (;;) pause();
}

int main(int argc, char** argv) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = argc > 1 ? stack_in_file(argv[1]) : watched_stack();
  context.uc_stack.ss_size = kStackBytes;
  if (context.uc_stack.ss_sp == MAP_FAILED) die("mmap");
  makecontext(&context, on_odd_stack, 0);
  return setcontext(&context);
}
