// BPF programs that attach to nothing, and run only when they are asked to.
#pragma once

#include <bpf/bpf.h>
#include <unistd.h>

#include "workload.h"

// Loads a program of `steps` divisions, which no emulator folds away, and returns its descriptor.
static inline int load_filter(const char* name, int steps) {
  struct bpf_insn code[steps + 2];
  code[0] = (struct bpf_insn){.code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = 1};
  for (int i = 1; i <= steps; i++) {
    code[i] = (struct bpf_insn){.code = BPF_ALU64 | BPF_DIV | BPF_K, .imm = 3};
  }
  code[steps + 1] = (struct bpf_insn){.code = BPF_JMP | BPF_EXIT};
  const int fd = bpf_prog_load(BPF_PROG_TYPE_SOCKET_FILTER, name, "GPL", code, steps + 2, NULL);
  if (fd < 0) die("bpf_prog_load");
  return fd;
}

static inline void run_filter(int fd, int times) {
  static const char packet[64];
  LIBBPF_OPTS(bpf_test_run_opts, options, .data_in = packet, .data_size_in = sizeof packet,
              .repeat = times);
  if (bpf_prog_test_run_opts(fd, &options) != 0) die("bpf_prog_test_run_opts");
}

static inline unsigned long long filter_address(int fd) {
  __u64 address = 0;
  struct bpf_prog_info info = {.nr_jited_ksyms = 1, .jited_ksyms = (__u64)&address};
  __u32 size = sizeof info;
  if (bpf_obj_get_info_by_fd(fd, &info, &size) != 0) die("bpf_obj_get_info_by_fd");
  return address;
}
