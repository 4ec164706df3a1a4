// Slow handlers. Reading /proc/slow_irq runs each on CPU 0, five times, and gives the nanoseconds
// that it took by its own clock: a device's interrupt, a hard hrtimer, and a timer in a softirq.
// With only_device=1, the last two are left out.
#include <linux/delay.h>
#include <linux/hrtimer.h>
#include <linux/interrupt.h>
#include <linux/irq.h>
#include <linux/irq_work.h>
#include <linux/module.h>
#include <linux/proc_fs.h>
#include <linux/seq_file.h>
#include <linux/timer.h>

#define NAMED __attribute__((noipa))
#define RUNS 5
#define CPU 0

enum { DEVICE, HRTIMER, TIMER, HANDLERS };

static bool only_device;
module_param(only_device, bool, 0);

static u64 spent[HANDLERS];
static int irq;
static struct hrtimer hard_timer;
static struct timer_list soft_timer;
static DECLARE_COMPLETION(handled);

static __always_inline void dawdle(int handler) {
  const u64 began = ktime_get_ns();
  while (ktime_get_ns() - began < 40 * NSEC_PER_MSEC) cpu_relax();
  complete(&handled);
  spent[handler] += ktime_get_ns() - began;
}

static NAMED irqreturn_t slow_irq_device(int number, void* unused) {
  dawdle(DEVICE);
  return IRQ_HANDLED;
}

static NAMED enum hrtimer_restart slow_irq_hrtimer(struct hrtimer* unused) {
  dawdle(HRTIMER);
  return HRTIMER_NORESTART;
}

// With interrupts off, none of this time is a hard interrupt's.
static NAMED void slow_irq_timer(struct timer_list* unused) {
  local_irq_disable();
  dawdle(TIMER);
  local_irq_enable();
}

static void raise_device_irq(struct irq_work* unused) { generic_handle_irq(irq); }
#ifdef IRQ_WORK_INIT_HARD
static struct irq_work device = IRQ_WORK_INIT_HARD(raise_device_irq);
#else
static DEFINE_IRQ_WORK(device, raise_device_irq);
#endif

static long run_handlers(void* unused) {
  for (int i = 0; i < RUNS; i++) {
    irq_work_queue(&device);
    wait_for_completion(&handled);
    if (only_device) continue;
    hrtimer_start(&hard_timer, ms_to_ktime(1), HRTIMER_MODE_REL_PINNED_HARD);
    wait_for_completion(&handled);
    mod_timer(&soft_timer, jiffies + 1);
    wait_for_completion(&handled);
  }
  return 0;
}

static int show(struct seq_file* file, void* unused) {
  memset(spent, 0, sizeof(spent));
  work_on_cpu(CPU, run_handlers, NULL);
  seq_printf(file, "%llu %llu %llu\n", spent[DEVICE], spent[HRTIMER], spent[TIMER]);
  return 0;
}

static int __init slow_irq_init(void) {
#ifdef HAVE_HRTIMER_SETUP
  hrtimer_setup(&hard_timer, slow_irq_hrtimer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
#else
  hrtimer_init(&hard_timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
  hard_timer.function = slow_irq_hrtimer;
#endif
  timer_setup(&soft_timer, slow_irq_timer, TIMER_PINNED);
  // Without an owner, or requesting it would pin this module.
  irq = __irq_alloc_descs(-1, 256, 1, NUMA_NO_NODE, NULL, NULL);
  if (irq < 0) return irq;
  irq_set_chip_and_handler(irq, &dummy_irq_chip, handle_simple_irq);
  irq_clear_status_flags(irq, IRQ_NOREQUEST);
  const int failure = request_irq(irq, slow_irq_device, IRQF_NO_THREAD, "slowcard", NULL);
  if (failure) {
    irq_free_desc(irq);
    return failure;
  }
  proc_create_single("slow_irq", 0400, NULL, show);
  return 0;
}

static void __exit slow_irq_exit(void) {
  remove_proc_entry("slow_irq", NULL);
  irq_work_sync(&device);
  hrtimer_cancel(&hard_timer);
  timer_delete_sync(&soft_timer);
  free_irq(irq, NULL);
  irq_free_desc(irq);
}

module_init(slow_irq_init);
module_exit(slow_irq_exit);
MODULE_DESCRIPTION("kheat test: slow interrupt handlers");
MODULE_LICENSE("GPL");
