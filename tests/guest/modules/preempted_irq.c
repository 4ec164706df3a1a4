// Handlers that PREEMPT_RT preempts. Reading /proc/preempted_irq runs each on CPU 0, five times,
// and gives the nanoseconds that it worked by its own clock: a device's handler in its thread, a
// timer, and a tasklet.
//
// The first two wake the thread "rival" halfway. Given a real-time priority above theirs, it takes
// the CPU for three times as long as they work. It then runs the tasklet, so two softirqs overlap.
#include <linux/interrupt.h>
#include <linux/irq.h>
#include <linux/proc_fs.h>
#include <linux/seq_file.h>
#include <linux/timer.h>

#include "burner.h"

#define RUNS 5
#define HALF_MS 20

enum { DEVICE, TIMER, TASKLET, HANDLERS };

static u64 spent[HANDLERS];
static int irq;
static struct timer_list timer;
static struct task_struct* rival;
static DECLARE_COMPLETION(halfway);
static DECLARE_COMPLETION(handled);

// With interrupts off, none of this time is anybody else's.
static __always_inline void work(int handler) {
  local_irq_disable();
  const u64 began = ktime_get_ns();
  spin_for_ms(HALF_MS);
  spent[handler] += ktime_get_ns() - began;
  local_irq_enable();
}

static __always_inline void work_in_halves(int handler) {
  work(handler);
  complete(&halfway);
  work(handler);
  complete(&handled);
}

static NAMED irqreturn_t preempted_irq_device(int number, void* unused) {
  work_in_halves(DEVICE);
  return IRQ_HANDLED;
}

static NAMED void preempted_irq_timer(struct timer_list* unused) { work_in_halves(TIMER); }

static NAMED void preempted_irq_tasklet(struct tasklet_struct* unused) {
  work(TASKLET);
  complete(&handled);
}

static DECLARE_TASKLET(tasklet, preempted_irq_tasklet);

static NAMED int preempted_irq_rival(void* unused) {
  while (!kthread_should_stop()) {
    if (wait_for_completion_interruptible_timeout(&halfway, HZ / 4) <= 0) continue;
    spin_for_ms(6 * HALF_MS);
    local_bh_disable();
    tasklet_schedule(&tasklet);
    local_bh_enable();
  }
  return 0;
}

static void wait_for_handler_and_tasklet(void) {
  wait_for_completion(&handled);
  wait_for_completion(&handled);
}

static long run_handlers(void* unused) {
  for (int i = 0; i < RUNS; i++) {
    local_irq_disable();
    generic_handle_irq(irq);
    local_irq_enable();
    wait_for_handler_and_tasklet();
    mod_timer(&timer, jiffies + 1);
    wait_for_handler_and_tasklet();
  }
  return 0;
}

static int show(struct seq_file* file, void* unused) {
  memset(spent, 0, sizeof(spent));
  work_on_cpu(0, run_handlers, NULL);
  seq_printf(file, "%llu %llu %llu\n", spent[DEVICE], spent[TIMER], spent[TASKLET]);
  return 0;
}

static int __init preempted_irq_init(void) {
  timer_setup(&timer, preempted_irq_timer, TIMER_PINNED);
  // Without an owner, or requesting it would pin this module.
  irq = __irq_alloc_descs(-1, 256, 1, NUMA_NO_NODE, NULL, NULL);
  if (irq < 0) return irq;
  irq_set_chip_and_handler(irq, &dummy_irq_chip, handle_simple_irq);
  irq_clear_status_flags(irq, IRQ_NOREQUEST);
  const int failure = request_irq(irq, preempted_irq_device, 0, "rtcard", NULL);
  if (failure) {
    irq_free_desc(irq);
    return failure;
  }
  rival = kthread_create(preempted_irq_rival, NULL, "rival");
  if (IS_ERR(rival)) {
    free_irq(irq, NULL);
    irq_free_desc(irq);
    return PTR_ERR(rival);
  }
  kthread_bind(rival, 0);
  wake_up_process(rival);
  proc_create_single("preempted_irq", 0400, NULL, show);
  return 0;
}

static void __exit preempted_irq_exit(void) {
  remove_proc_entry("preempted_irq", NULL);
  kthread_stop(rival);
  timer_delete_sync(&timer);
  tasklet_kill(&tasklet);
  free_irq(irq, NULL);
  irq_free_desc(irq);
}

module_init(preempted_irq_init);
module_exit(preempted_irq_exit);
MODULE_DESCRIPTION("kheat test: handlers that are preempted");
