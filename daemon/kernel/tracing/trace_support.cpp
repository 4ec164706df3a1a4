#include "daemon/kernel/tracing/trace_support.h"

#include <bpf/bpf.h>

#include <array>
#include <cerrno>

#include "common/unique_fd.h"
#include "daemon/arch/arch.h"
#include "daemon/kernel/tracing/tracefs.h"

namespace kheat {
namespace {

// The kernel's own ENOTSUPP, with which it refuses a program that its JIT cannot compile.
constexpr int kNotCompiled = 524;

// The verifier knows the instruction from Linux 5.12, and arm64's JIT from 5.18.
bool lacks_atomic_fetch() {
  constexpr std::array<bpf_insn, 4> kProgram{{
      {.code = BPF_ALU64 | BPF_MOV, .dst_reg = BPF_REG_0},
      {.code = BPF_ST | BPF_MEM | BPF_DW, .dst_reg = BPF_REG_10, .off = -8},
      {.code = BPF_STX | BPF_ATOMIC | BPF_DW,
       .dst_reg = BPF_REG_10,
       .src_reg = BPF_REG_0,
       .off = -8,
       .imm = BPF_FETCH},
      {.code = BPF_JMP | BPF_EXIT},
  }};
  const int program = bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, "kheat_probe", "Dual BSD/GPL",
                                    kProgram.data(), kProgram.size(), nullptr);
  const UniqueFd loaded(program < 0 ? -1 : program);
  return program == -EINVAL || program == -kNotCompiled;
}

std::optional<Error> probe() {
  if (!arch::kTracersNeedAtomicFetch || !lacks_atomic_fetch()) return std::nullopt;
  return Error("cannot trace on this kernel",
               "its BPF has no atomic add that orders memory on this processor",
               "run Linux 5.18 or later; sampling works without it");
}

std::optional<Error> probe_locks() {
  if (kernels_refusal_to_trace()) return kernels_refusal_to_trace();
  if (read_tracefs("events/lock/contention_begin/id") || errno != ENOENT) return std::nullopt;
  return Error("cannot trace lock waits on this kernel", "it has no contention tracepoints",
               "run Linux 5.19 or later; kheat latency shows the waits for locks that sleep");
}

}  // namespace

const std::optional<Error>& kernels_refusal_to_trace_locks() {
  static const std::optional<Error> refusal = probe_locks();
  return refusal;
}

const std::optional<Error>& kernels_refusal_to_trace() {
  static const std::optional<Error> refusal = probe();
  return refusal;
}

}  // namespace kheat
