// Masks a per-CPU interrupt on every CPU. With the PMU's, counters count and raise nothing.
#include <linux/interrupt.h>
#include <linux/irq.h>
#include <linux/module.h>
#include <linux/smp.h>

static unsigned irq;
module_param(irq, uint, 0444);
MODULE_PARM_DESC(irq, "its number in /proc/interrupts");

static void mute(void* unused) { disable_percpu_irq(irq); }
static void unmute(void* unused) { enable_percpu_irq(irq, IRQ_TYPE_NONE); }

static int __init start(void) {
  on_each_cpu(mute, NULL, true);
  return 0;
}

static void __exit stop(void) { on_each_cpu(unmute, NULL, true); }

module_init(start);
module_exit(stop);
MODULE_LICENSE("GPL");
