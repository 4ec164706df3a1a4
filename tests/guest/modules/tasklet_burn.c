// Keeps ksoftirqd busy, with a tasklet that schedules itself again on the CPU that it started on.
#include <linux/interrupt.h>
#include <linux/smp.h>

#include "burner.h"

static bool stopping;

static NAMED void tasklet_burn_run(struct tasklet_struct* self) {
  spin_for_ms(3);
  if (!READ_ONCE(stopping)) tasklet_schedule(self);
}

static DECLARE_TASKLET(tasklet, tasklet_burn_run);

static void schedule_here(void* unused) { tasklet_schedule(&tasklet); }

static int __init tasklet_burn_init(void) {
  return smp_call_function_single(max(cpu, 0), schedule_here, NULL, true);
}

static void __exit tasklet_burn_exit(void) {
  WRITE_ONCE(stopping, true);
  tasklet_kill(&tasklet);
}

module_init(tasklet_burn_init);
module_exit(tasklet_burn_exit);
MODULE_DESCRIPTION("kheat test: burns CPU in ksoftirqd");
