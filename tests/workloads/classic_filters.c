// Runs a long classic filter, which the kernel compiles to code that it reports to nobody.
// Usage: classic_filters seccomp|socket

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "workload.h"

#define DIVISIONS 500

// Loading a word of the input keeps seccomp from caching the verdict.
static struct sock_fprog filter(unsigned word, unsigned verdict) {
  static struct sock_filter code[DIVISIONS + 2];
  code[0] = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, word);
  for (int i = 1; i <= DIVISIONS; i++) {
    code[i] = (struct sock_filter)BPF_STMT(BPF_ALU | BPF_DIV | BPF_K, 3);
  }
  code[DIVISIONS + 1] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, verdict);
  return (struct sock_fprog){DIVISIONS + 2, code};
}

static void filter_calls(void) {
  const struct sock_fprog program = filter(offsetof(struct seccomp_data, args), SECCOMP_RET_ALLOW);
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) die("seccomp");
  announce("ready");
  for (;;) syscall(SYS_getppid);
}

// The filter drops every message, so nothing has to read them.
static void filter_messages(void) {
  const struct sock_fprog program = filter(0, 0);
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) != 0 ||
      setsockopt(ends[1], SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program) != 0) {
    die("socket filter");
  }
  announce("ready");
  while (send(ends[0], "word", 4, 0) == 4) {
  }
  die("send");
}

int main(int argc, char** argv) {
  if (argc == 2 && strcmp(argv[1], "seccomp") == 0) filter_calls();
  if (argc == 2 && strcmp(argv[1], "socket") == 0) filter_messages();
  return 2;
}
