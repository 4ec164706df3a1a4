// thread_churn
//
// Creates and joins threads for ever, which keeps the kernel in its vmalloc code for their stacks.
#include <pthread.h>

#include "workload.h"

enum { kBatch = 16 };

void* do_nothing(void* unused) { return unused; }

int main(void) {
  announce("ready");
  for (;;) {
    pthread_t threads[kBatch];
    for (int i = 0; i < kBatch; i++) {
      if (pthread_create(&threads[i], NULL, do_nothing, NULL) != 0) die("pthread_create");
    }
    for (int i = 0; i < kBatch; i++) pthread_join(threads[i], NULL);
  }
}
