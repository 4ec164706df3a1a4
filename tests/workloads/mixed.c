// mixed [THREADS [FILE]]
//
// Keeps THREADS CPUs busy (two by default) with the kind of work that a server does: sorting and
// formatting through the C library, which has no frame pointers, file I/O and page faults. Prints
// "ready" first. FILE's first 8 bytes count the rounds of that work.
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "progress.h"

enum { kKeys = 1000, kKeyBytes = 32, kBlockBytes = 1 << 20 };

int compare_keys(const void* left, const void* right) { return strcmp(left, right); }

void sort_keys(unsigned* seed) {
  char keys[kKeys][kKeyBytes];
  for (int i = 0; i < kKeys; i++) snprintf(keys[i], kKeyBytes, "%g", rand_r(seed) / 7.0);
  qsort(keys, kKeys, kKeyBytes, compare_keys);
}

void copy_through_file(void) {
  const int file = memfd_create("mixed", 0);
  char* block = mmap(NULL, kBlockBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (file < 0 || block == MAP_FAILED) die("memory");
  if (write(file, block, kBlockBytes) < 0 || pread(file, block, kBlockBytes, 0) < 0) die("copy");
  munmap(block, kBlockBytes);
  close(file);
}

void* serve(void* progress) {
  for (unsigned seed = 1;;) {
    sort_keys(&seed);
    sort_keys(&seed);
    copy_through_file();
    if (progress) atomic_fetch_add((_Atomic uint64_t*)progress, 1);
  }
  return NULL;
}

int main(int argc, char** argv) {
  void* progress = argc > 2 ? (void*)map_progress(argv[2]) : NULL;
  for (int i = 1; i < (int)argument(argc, argv, 1, 2); i++) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, serve, progress) != 0) die("pthread_create");
  }
  announce("ready");
  serve(progress);
}
