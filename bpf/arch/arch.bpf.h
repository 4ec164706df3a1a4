// All that the BPF programs need to know about the processor. Each architecture defines:
//
//   for the sampler    read_preempt_count(), sampled_address(), sampled_user_mode(), read_leaf(),
//                      saved_system_call(), is_system_call_current()
//   for the tracers    increment_with_fence(), increment_with_release(), order_loads()
//     of waits         user_address_of(), function_called_before(), runs_in_interrupt()
//     of locks         may_have_symbol()
//     of VMs           exit_is_halt()
//   for the walker     is_user_state_current(), start_at_user_registers(), is_native(),
//                      is_in_exec(), step_back_onto_system_call(), rule_from_code(),
//                      step_by_frame_pointer(), step_over_signal(), thread_pointer_of()
//
// The walker's part has global functions, which end up in every object that includes them. So an
// object gets that part only if it defines WALKS_USER_STACKS before its first #include.
#pragma once

#if defined(__x86_64__)
#include "bpf/arch/x86/context.bpf.h"
#include "bpf/arch/x86/kvm.bpf.h"
#include "bpf/arch/x86/layout.bpf.h"
#include "bpf/arch/x86/leaf.bpf.h"
#include "bpf/arch/x86/ordering.bpf.h"
#include "bpf/arch/x86/system_call.bpf.h"
#include "bpf/arch/x86/tasks.bpf.h"
#ifdef WALKS_USER_STACKS
#include "bpf/arch/x86/user_frame.bpf.h"
#endif
#elif defined(__aarch64__)
#include "bpf/arch/arm64/context.bpf.h"
#include "bpf/arch/arm64/kvm.bpf.h"
#include "bpf/arch/arm64/layout.bpf.h"
#include "bpf/arch/arm64/leaf.bpf.h"
#include "bpf/arch/arm64/ordering.bpf.h"
#include "bpf/arch/arm64/system_call.bpf.h"
#include "bpf/arch/arm64/tasks.bpf.h"
#ifdef WALKS_USER_STACKS
#include "bpf/arch/arm64/user_frame.bpf.h"
#endif
#else
#error "bpf/arch/ has no folder for this architecture"
#endif
