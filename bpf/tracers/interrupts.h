// What the tracer of interrupt handlers shares with the daemon.
#pragma once

#include <linux/types.h>

enum handler_kind {
  HANDLER_DEVICE,   // `number` is the IRQ's
  HANDLER_VECTOR,   // one of the processor's own; `number` is the vector
  HANDLER_SOFTIRQ,  // `number` is the softirq's
  HANDLER_HRTIMER,
  HANDLER_TIMER,
  HANDLER_TASKLET,
  HANDLER_NAPI,
  HANDLER_CALL,  // a function that another CPU asked for
  HANDLER_NMI,
  HANDLER_IPI,     // one that came as a device's interrupt; `device` says what it is for
  HANDLER_THREAD,  // a device's, in a thread of its own; `number` is the IRQ's
};

struct handler_site {
  __u64 function;  // 0 for a vector or a softirq
  __u16 kind;
  __u16 soft;
  __u32 number;
  char device[32];
};
