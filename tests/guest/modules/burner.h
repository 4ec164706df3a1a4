// The parts of a module whose thread keeps one CPU busy for as long as it is loaded.
#pragma once

#include <linux/kthread.h>
#include <linux/ktime.h>
#include <linux/module.h>
#include <linux/sched.h>

static int cpu = -1;
module_param(cpu, int, 0444);
MODULE_PARM_DESC(cpu, "the CPU to keep busy; any by default");

// A thread that is only ever preempted holds up tasks RCU, and with it whoever attaches a tracer.
static bool stubborn;
module_param(stubborn, bool, 0444);
MODULE_PARM_DESC(stubborn, "never give up the CPU voluntarily");

static struct task_struct* burner;

// Keeps a function whole and under its own name, with no .constprop or .isra clone.
#define NAMED __attribute__((noipa))

// Inlined, so that the samples fall in the caller. Takes well under a millisecond.
static __always_inline void spin(void) {
  for (int i = 0; i < 20000; i++) {
    barrier();
  }
}

static __always_inline void spin_for_ms(int ms) {
  const ktime_t end = ktime_add_ms(ktime_get(), ms);
  while (ktime_before(ktime_get(), end)) spin();
}

// The thread is named after the module.
static inline int start_burner(int (*body)(void*)) {
  burner = kthread_create(body, NULL, KBUILD_MODNAME);
  if (IS_ERR(burner)) return PTR_ERR(burner);
  if (cpu >= 0) kthread_bind(burner, cpu);
  wake_up_process(burner);
  return 0;
}

static __always_inline bool keep_burning(void) {
  static unsigned turns;
  cond_resched();
  if (!stubborn && ++turns % 64 == 0) schedule();
  return !kthread_should_stop();
}

static inline void stop_burner(void) { kthread_stop(burner); }

// The kernel lets only such modules use ktime_get.
MODULE_LICENSE("GPL");
