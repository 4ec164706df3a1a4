// waits MODE [ARGUMENT...]
//
// Waits in a known way, and prints how many milliseconds that took by its own clock.
//
//   sleep COUNT MS          sleeps
//   pipe COUNT MS           reads a pipe that a thread called "feeder" writes to
//   tcp COUNT MS            the same on a loopback connection
//   spin MS                 two threads spin on one CPU; prints the scheduler's own run-queue time
//   write FILE TEXT         one write
//   disk FILE               a synced write, a direct read and a page fault on an existing file
//   deadlock                two threads take two mutexes in opposite order; prints "ready"
//   crowd COUNT             after a line of input, COUNT threads pause for ever; prints "ready"
//   ping-pong SECONDS       two threads on one CPU pass a byte; prints nanoseconds per switch
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "workload.h"

static int count;
static double pause_seconds;
static int ends[2];
static int back[2];
static pthread_mutex_t mutexes[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static pthread_barrier_t both_locked;

static pthread_t start_thread(void* (*body)(void*), void* argument) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, body, argument) != 0) die("pthread_create");
  return thread;
}

static void stay_on_one_cpu(void) {
  cpu_set_t cpus;
  CPU_ZERO(&cpus);
  CPU_SET(sched_getcpu(), &cpus);
  if (sched_setaffinity(0, sizeof(cpus), &cpus) != 0) die("sched_setaffinity");
}

static double time_queued(void) {
  FILE* file = fopen("/proc/thread-self/schedstat", "r");
  double nanoseconds = 0;
  if (!file || fscanf(file, "%*f %lf", &nanoseconds) != 1) die("schedstat");
  fclose(file);
  return nanoseconds / 1e9;
}

// A clock that stands while this thread waits for a CPU, which is a wait of another kind.
static double time_unqueued(void) {
  const double queued = time_queued();
  return now() - queued;
}

double take_naps(void) {
  const double began = time_unqueued();
  for (int i = 0; i < count; i++) sleep_until(now() + pause_seconds);
  return time_unqueued() - began;
}

void* feed(void* unused) {
  prctl(PR_SET_NAME, "feeder");
  for (int i = 0; i < count; i++) {
    sleep_until(now() + pause_seconds);
    if (write(ends[1], "x", 1) != 1) die("write");
  }
  return unused;
}

void read_one(void) {
  char byte;
  if (read(ends[0], &byte, 1) != 1) die("read");
}

double be_fed(void) {
  start_thread(feed, NULL);
  const double began = time_unqueued();
  for (int i = 0; i < count; i++) read_one();
  return time_unqueued() - began;
}

static void connect_ends(void) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof(address);
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  ends[1] = socket(AF_INET, SOCK_STREAM, 0);
  if (bind(listener, (void*)&address, size) != 0 || listen(listener, 1) != 0 ||
      getsockname(listener, (void*)&address, &size) != 0 ||
      connect(ends[1], (void*)&address, size) != 0) {
    die("loopback");
  }
  ends[0] = accept(listener, NULL, NULL);
}

// Tests pick these threads by name, so what they waited before they had it is left out.
void* spin(void* queued) {
  prctl(PR_SET_NAME, "spinner");
  const double before = time_queued();
  for (const double end = now() + pause_seconds; now() < end;) burn();
  *(double*)queued = time_queued() - before;
  return NULL;
}

static double spin_in_two(void) {
  double queued[2];
  stay_on_one_cpu();
  const pthread_t threads[2] = {start_thread(spin, &queued[0]), start_thread(spin, &queued[1])};
  for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
  return queued[0] + queued[1];
}

static double write_once(const char* path, const char* text) {
  const int file = open(path, O_WRONLY);
  const double began = now();
  if (write(file, text, strlen(text)) < 0) die(path);
  return now() - began;
}

static double use_disk(const char* path) {
  static _Alignas(4096) char block[4096];
  const double began = now();
  const int file = open(path, O_RDWR);
  if (write(file, block, sizeof(block)) < 0 || fsync(file) != 0) die(path);
  if (read(open(path, O_RDONLY | O_DIRECT), block, sizeof(block)) < 0) die(path);
  posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
  const volatile char* mapped = mmap(NULL, sizeof(block), PROT_READ, MAP_SHARED, file, 0);
  if (mapped == MAP_FAILED) die(path);
  block[0] = *mapped;
  return now() - began;
}

void* lock_both(void* first) {
  prctl(PR_SET_NAME, "deadlocked");
  pthread_mutex_lock(first);
  if (pthread_barrier_wait(&both_locked) != 0) announce("ready");
  pthread_mutex_lock(first == &mutexes[0] ? &mutexes[1] : &mutexes[0]);
  return NULL;
}

void* pause_for_ever(void* unused) {
  for (;;) pause();
  return unused;
}

static void gather_crowd(void) {
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 1 << 16);
  pthread_attr_setguardsize(&small, 0);
  getchar();
  for (int i = 0; i < count; i++) {
    pthread_t thread;
    if (pthread_create(&thread, &small, pause_for_ever, NULL) != 0) die("pthread_create");
  }
  announce("ready");
  pause_for_ever(NULL);
}

void* answer_pings(void* unused) {
  char byte;
  while (read(ends[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1) {
  }
  return unused;
}

// Unlike the time that passes, this leaves out other programs on the same CPU.
static double cpu_time(void) { return (double)clock() / CLOCKS_PER_SEC; }

static double nanoseconds_per_switch(double seconds) {
  const double began = cpu_time();
  long trips = 0;
  for (char byte = 0; trips % 1000 != 0 || cpu_time() < began + seconds; trips++) {
    if (write(ends[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1) die("ping");
  }
  return (cpu_time() - began) * 1e9 / (2.0 * (double)trips);
}

static double wait_as_told(int argc, char** argv) {
  const char* mode = argc > 1 ? argv[1] : "";
  count = (int)argument(argc, argv, 2, 1);
  pause_seconds = argument(argc, argv, argc - 1, 0) / 1000;
  if (strcmp(mode, "sleep") == 0) return take_naps();
  if (strcmp(mode, "tcp") == 0) connect_ends();
  if (strcmp(mode, "pipe") == 0 || strcmp(mode, "tcp") == 0) return be_fed();
  if (strcmp(mode, "spin") == 0) return spin_in_two();
  if (strcmp(mode, "write") == 0 && argc == 4) return write_once(argv[2], argv[3]);
  if (strcmp(mode, "disk") == 0 && argc == 3) return use_disk(argv[2]);
  if (strcmp(mode, "crowd") == 0) gather_crowd();
  if (strcmp(mode, "deadlock") == 0) {
    pthread_barrier_init(&both_locked, NULL, 2);
    start_thread(lock_both, &mutexes[0]);
    lock_both(&mutexes[1]);
  }
  fputs("waits: see the top of waits.c for its modes\n", stderr);
  exit(2);
}

int main(int argc, char** argv) {
  if (pipe(ends) != 0 || pipe(back) != 0) die("pipe");
  if (argc == 3 && strcmp(argv[1], "ping-pong") == 0) {
    stay_on_one_cpu();
    start_thread(answer_pings, NULL);
    // Each line on standard input starts one measurement.
    for (char line[16]; fgets(line, sizeof(line), stdin); fflush(stdout)) {
      printf("%.1f\n", nanoseconds_per_switch(argument(argc, argv, 2, 1)));
    }
    return 0;
  }
  printf("%.3f\n", wait_as_told(argc, argv) * 1000);
  return 0;
}
