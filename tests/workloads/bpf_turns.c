// bpf_turns COUNT SECONDS [PREFIX]
//
// Loads, runs for SECONDS and closes COUNT BPF programs in turn, from one thread. They are named
// PREFIX_0, PREFIX_1 and so on (by default turn_0...), and each is printed with its address. The
// thread bears the name of the program that it is running, so a test can check every sample.
#include <sched.h>
#include <sys/prctl.h>

#include "socket_filter.h"

enum { kSteps = 400, kAttempts = 10 };

// The kernel starts each program at a random offset into its allocation.
enum { kMaxOffset = 256 };

// The kernel frees a closed program a little later, and only then is its address free again.
int load_at(const char* name, unsigned long long address) {
  for (int attempt = 1;; attempt++) {
    if (address != 0) sleep_until(now() + 0.03 * attempt);
    const int fd = load_filter(name, kSteps);
    const long long distance = llabs((long long)(filter_address(fd) - address));
    if (address == 0 || distance < kMaxOffset || attempt == kAttempts) return fd;
    close(fd);
  }
}

int main(int argc, char** argv) {
  const int count = (int)argument(argc, argv, 1, 1);
  const double seconds = argument(argc, argv, 2, 0);
  unsigned long long address = 0;
  for (int turn = 0; turn < count; turn++) {
    char name[BPF_OBJ_NAME_LEN];
    snprintf(name, sizeof name, "%.8s_%d", argc > 3 ? argv[3] : "turn", turn % 100000);
    prctl(PR_SET_NAME, name);
    const int fd = load_at(name, address);
    address = filter_address(fd);
    printf("%s %llx\n", name, address);
    fflush(stdout);
    for (const double deadline = deadline_in(seconds); now() < deadline; sched_yield()) {
      run_filter(fd, 1000);
    }
    close(fd);
  }
  return 0;
}
