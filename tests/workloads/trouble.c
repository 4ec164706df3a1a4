// trouble KIND
//
// Makes one kind of trouble in the kernel until it is killed, in a process named KIND. Prints
// "ready" first.
#include <arpa/inet.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "workload.h"

enum { kPage = 4096, kMegabyte = 1 << 20, kChecks = 1300 };

static char* map(size_t size) {
  char* memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) die("mmap");
  madvise(memory, size, MADV_NOHUGEPAGE);
  return memory;
}

static void touch(char* memory, size_t size) {
  for (size_t at = 0; at < size; at += kPage) memory[at] = 1;
}

static void start_threads(int count, void* (*run)(void*)) {
  for (pthread_t thread; count > 0; count--) pthread_create(&thread, NULL, run, NULL);
}

static void calls(void) {
  for (;;) syscall(SYS_getppid, 1);
}

// The filter looks at an argument, so the kernel cannot remember its verdict.
static void filtered(void) {
  static struct sock_filter code[(3 * kChecks) + 1];
  struct sock_filter* next = code;
  for (unsigned check = 0; check < kChecks; check++) {
    *next++ =
        (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args));
    *next++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, kMegabyte + check, 0, 1);
    *next++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  }
  *next = next[-1];
  const struct sock_fprog filter = {sizeof code / sizeof *code, code};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0) die("seccomp");
  calls();
}

static void* map_and_unmap(void* unused) {
  for (;;) {
    char* memory = map(kMegabyte / 4);
    touch(memory, kMegabyte / 4);
    munmap(memory, kMegabyte / 4);
  }
  return unused;
}

static void mappers(void) {
  start_threads(7, map_and_unmap);
  map_and_unmap(NULL);
}

static void faults(void) { map_and_unmap(NULL); }

static void clock_reader(void) {
  for (;;) now();
}

static void hoarder(void) {
  const size_t size = (size_t)96 * kMegabyte;
  char* memory = map(size);
  for (;;) touch(memory, size);
}

static void compactor(void) {
  for (;;) {
    FILE* compact = fopen("/proc/sys/vm/compact_memory", "w");
    if (compact == NULL || fputs("1", compact) < 0 || fclose(compact) != 0) die("compact_memory");
  }
}

static void* spin(void* unused) {
  for (;;) burn();
  return unused;
}

// Another thread runs, so each change of a page's protection must interrupt its CPU.
static void protector(void) {
  start_threads(1, spin);
  for (char* page = map(kPage);;) {
    touch(page, kPage);
    mprotect(page, kPage, PROT_READ);
    mprotect(page, kPage, PROT_READ | PROT_WRITE);
  }
}

static void* yield(void* unused) {
  for (;;) sched_yield();
  return unused;
}

static void yielders(void) {
  start_threads(3, yield);
  yield(NULL);
}

// Each datagram is a new connection to the loopback network.
static void datagrams(void) {
  const int sender = socket(AF_INET, SOCK_DGRAM, 0);
  struct sockaddr_in to = {.sin_family = AF_INET, .sin_port = htons(9)};
  for (unsigned host = 0;; host++) {
    to.sin_addr.s_addr = htonl(INADDR_LOOPBACK + (host % kMegabyte));
    sendto(sender, "", 1, 0, (struct sockaddr*)&to, sizeof to);
  }
}

// No trouble: one TCP stream over the loopback device.
static void stream(void) {
  static char block[1 << 16];
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  const int sender = socket(AF_INET, SOCK_STREAM, 0);
  if (bind(listener, (struct sockaddr*)&address, size) != 0 || listen(listener, 1) != 0 ||
      getsockname(listener, (struct sockaddr*)&address, &size) != 0 ||
      connect(sender, (struct sockaddr*)&address, size) != 0) {
    die("loopback");
  }
  const int receiver = accept(listener, NULL, NULL);
  const int sends = fork() != 0;
  close(sends ? receiver : sender);
  while ((sends ? write(sender, block, sizeof block) : read(receiver, block, sizeof block)) > 0) {
  }
}

int main(int argc, char** argv) {
  const struct {
    const char* name;
    void (*run)(void);
  } kinds[] = {{"calls", calls},         {"filtered", filtered},   {"mappers", mappers},
               {"faults", faults},       {"clock", clock_reader},  {"hoarder", hoarder},
               {"compactor", compactor}, {"protector", protector}, {"yielders", yielders},
               {"datagrams", datagrams}, {"stream", stream}};
  for (size_t i = 0; argc > 1 && i < sizeof kinds / sizeof *kinds; i++) {
    if (strcmp(argv[1], kinds[i].name) != 0) continue;
    prctl(PR_SET_NAME, kinds[i].name);
    announce("ready");
    kinds[i].run();
    return 0;
  }
  return 2;
}
