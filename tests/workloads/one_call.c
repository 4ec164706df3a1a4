// one_call read|getppid|unassigned|int80|doomed
//
// Makes one system call for ever, and no other after it has printed "ready".
//
//   unassigned   number 1000, which no kernel has
//   int80        on x86-64, the 32-bit getpid, whose number is writev's in the 64-bit table
//   doomed       fills 128 MB and pauses, so that killing it is much work
#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "workload.h"

static void fill_memory(void) {
  const size_t bytes = 128 << 20;
  char* memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) die("mmap");
  madvise(memory, bytes, MADV_NOHUGEPAGE);
  for (size_t at = 0; at < bytes; at += 4096) memory[at] = 1;
}

int main(int argc, char** argv) {
  const char* call = argc > 1 ? argv[1] : "";
  static char block[4096];
  const int zero = open("/dev/zero", O_RDONLY);
  const bool doomed = strcmp(call, "doomed") == 0;
  if (doomed) fill_memory();
  announce("ready");
  if (doomed) pause();
  while (strcmp(call, "read") == 0) {
    if (read(zero, block, sizeof block) < 0) die("read");
  }
  while (strcmp(call, "getppid") == 0) syscall(SYS_getppid);
  while (strcmp(call, "unassigned") == 0) syscall(1000);
#ifdef __x86_64__
  while (strcmp(call, "int80") == 0) {
    long number = 20;
    __asm__ volatile("int $0x80" : "+a"(number) : : "r8", "r9", "r10", "r11", "memory");
  }
#endif
  fprintf(stderr, "one_call: unknown call \"%s\"\n", call);
  return 2;
}
