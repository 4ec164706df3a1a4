// Undoes what uprobes do to a stack. The kernel maps one page into a probed process. It runs copies
// of probed instructions there, and a return probe replaces a return address with that page's.
#pragma once

#include "bpf/common/current.bpf.h"
#include "bpf/unwind/frame.bpf.h"

// The kernel's MAX_URETPROBE_DEPTH.
#define MOST_RETURN_PROBES 64
#define LONGEST_PROBED_INSTRUCTION 15

struct return_instance___probed {
  unsigned long stack;  // the stack pointer at the function's entry
  unsigned long orig_ret_vaddr;
  struct return_instance___probed* next;
} RELOCATED;

struct uprobe_task___probed {
  unsigned long vaddr;      // of the instruction that is being stepped
  unsigned long xol_vaddr;  // of its copy; 0 if there is none
  struct return_instance___probed* return_instances;
} RELOCATED;

struct xol_area___probed {
  unsigned long vaddr;
} RELOCATED;

struct mm_struct___probed {
  struct {
    struct xol_area___probed* xol_area;
  } uprobes_state;
} RELOCATED;

struct task_struct___probed {
  struct mm_struct___probed* mm;
  struct uprobe_task___probed* utask;
} RELOCATED;

enum probe_page { NOT_IN_PROBE_PAGE, LEFT_PROBE_PAGE, LOST_IN_PROBE_PAGE };

static __always_inline bool restore_return_address(struct user_frame* frame,
                                                   const struct uprobe_task___probed* probed) {
  const __u64 entry_sp = frame->registers[UNWIND_SP] - (UNWIND_HAS_LINK_REGISTER ? 0 : 8);
  const struct return_instance___probed* call = BPF_CORE_READ(probed, return_instances);
  for (int i = 0; i < MOST_RETURN_PROBES && call; i++) {
    const __u64 sp = BPF_CORE_READ(call, stack);
    if (sp >= entry_sp) {
      if (sp != entry_sp && frame->sp_state == SP_EXACT) return false;
      frame->pc = BPF_CORE_READ(call, orig_ret_vaddr) & frame->code_address_mask;
      frame->interrupted = 0;
      return true;
    }
    call = BPF_CORE_READ(call, next);
  }
  return false;
}

// If the pc is in that page, moves it to where the program would be without probes. Returns an enum
// probe_page.
__noinline int leave_probe_page(__u32 place) {
  struct user_frame* frame = frame_at(place);
  const struct task_struct___probed* task = (const void*)bpf_get_current_task();
  if (!frame || !bpf_core_field_exists(task->utask)) return NOT_IN_PROBE_PAGE;
  const struct uprobe_task___probed* probed = BPF_CORE_READ(task, utask);
  if (!probed) return NOT_IN_PROBE_PAGE;
  const __u64 page = BPF_CORE_READ(task, mm, uprobes_state.xol_area, vaddr);
  if (page == 0) return NOT_IN_PROBE_PAGE;
  const __u64 stepped = frame->pc - BPF_CORE_READ(probed, xol_vaddr);
  if (stepped <= LONGEST_PROBED_INSTRUCTION) {
    frame->pc = BPF_CORE_READ(probed, vaddr) + stepped;
    return LEFT_PROBE_PAGE;
  }
  if (frame->pc - page >= SMALLEST_PAGE) return NOT_IN_PROBE_PAGE;
  // The page starts with a breakpoint, and on x86-64 that leaves the pc one further.
  const bool returns = frame->pc - page <= 1 && restore_return_address(frame, probed);
  return returns ? LEFT_PROBE_PAGE : LOST_IN_PROBE_PAGE;
}
