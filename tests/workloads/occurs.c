// occurs KIND COUNT [PAUSE_US]
//
// Makes an event occur COUNT times: three quarters of them under often(), and the rest under
// seldom(), taking turns. Prints the nanoseconds that each took. With a COUNT of 0 it does 100,000
// for each line of its input.
//
//   faults   minor page faults
//   calls    the system call getppid
//   naps     sleeps, and so context switches
//   maps     changes of a mapping, in four threads at once, which contend for mmap_lock
//   loops    no event: a millisecond of instructions
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "workload.h"

enum { kPages = 4096, kThreads = 4, kRound = 100000 };

static void (*once)(void);
static long count;
static double pause_seconds;
static pthread_barrier_t together;

static char* fresh_pages(size_t bytes) {
  char* memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) die("mmap");
  return memory;
}

static void fault(void) {
  static char* memory;
  static size_t next;
  const size_t page = (size_t)getpagesize();
  if (next++ % kPages == 0) {
    if (memory != NULL) munmap(memory, kPages * page);
    memory = fresh_pages(kPages * page);
    madvise(memory, kPages * page, MADV_NOHUGEPAGE);
  }
  memory[next % kPages * page] = 1;
}

static void call(void) { syscall(SYS_getppid); }
static void nap(void) { usleep(100); }
static void map(void) { munmap(fresh_pages(1), 1); }
static void loop(void) { burn(); }

static void often(void) { once(); }
static void seldom(void) { once(); }

static void repeat(void) {
  pthread_barrier_wait(&together);
  for (long i = 0; i < count; i++) {
    (i % 4 == 0 ? seldom : often)();
    if (pause_seconds > 0) sleep_until(now() + pause_seconds);
  }
  pthread_barrier_wait(&together);
}

// The threads last from round to round, since perf follows only those that it finds as it starts.
static void* join_in(void* unused) {
  for (;;) repeat();
  return unused;
}

static void run_round(int threads) {
  const double start = now();
  repeat();
  printf("%.1f\n", (now() - start) * 1e9 / (double)count / threads);
  fflush(stdout);
}

int main(int argc, char** argv) {
  const char* kind = argc > 1 ? argv[1] : "";
  if (strcmp(kind, "faults") == 0) once = fault;
  if (strcmp(kind, "calls") == 0) once = call;
  if (strcmp(kind, "naps") == 0) once = nap;
  if (strcmp(kind, "maps") == 0) once = map;
  if (strcmp(kind, "loops") == 0) once = loop;
  if (once == NULL) die("KIND");
  count = (long)argument(argc, argv, 2, 0);
  pause_seconds = argument(argc, argv, 3, 0) / 1e6;
  const int runs_once = count > 0;
  if (!runs_once) count = kRound;
  const int threads = once == map ? kThreads : 1;
  pthread_barrier_init(&together, NULL, threads);
  for (int i = 1; i < threads; i++) pthread_create(&(pthread_t){0}, NULL, join_in, NULL);
  if (runs_once) run_round(threads);
  while (!runs_once && getchar() != EOF) run_round(threads);
  return 0;
}
