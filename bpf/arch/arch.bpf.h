// All that the BPF programs need to know about the processor. Each architecture defines:
//
//   for the sampler    read_preempt_count(), sampled_address(), sampled_user_mode()
//   for the tracers    increment_with_fence(), increment_with_release()
//     of waits         user_address_of(), function_called_before(), runs_in_interrupt()
//     of VMs           exit_is_halt()
//   for the walker     USER_PAGE_BITS, struct user_frame with `pc` and `interrupted`,
//                      start_at_user_registers(), is_native(), rule_from_code(), step_by_rule(),
//                      step_by_frame_pointer(), step_over_signal()
//
// The walker's part has global functions, which end up in every object that includes them. So an
// object gets that part only if it defines WALKS_USER_STACKS before its first #include.
#pragma once

#if defined(__x86_64__)
#include "bpf/arch/x86/context.bpf.h"
#include "bpf/arch/x86/kvm.bpf.h"
#include "bpf/arch/x86/ordering.bpf.h"
#include "bpf/arch/x86/tasks.bpf.h"
#ifdef WALKS_USER_STACKS
#include "bpf/arch/x86/user_frame.bpf.h"
#endif
#else
#error "bpf/arch/ has no folder for this architecture"
#endif
