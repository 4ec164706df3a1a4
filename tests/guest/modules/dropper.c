// Drops as many packets as the number that is written to /proc/dropper, and fires a tracepoint of
// its own for each. A negative number has a tasklet drop them.
#include <linux/completion.h>
#include <linux/interrupt.h>
#include <linux/module.h>
#include <linux/proc_fs.h>
#include <linux/skbuff.h>

#define CREATE_TRACE_POINTS
#include "dropper_trace.h"

static int for_tasklet;
static DECLARE_COMPLETION(dropped);

static __attribute__((noipa)) void dropper_drop(int count) {
  for (int i = 0; i < count; i++) {
    kfree_skb(alloc_skb(64, GFP_ATOMIC));
    trace_dropper_dropped(i);
  }
}

static void dropper_later(struct tasklet_struct* unused) {
  dropper_drop(for_tasklet);
  complete(&dropped);
}

static DECLARE_TASKLET(later, dropper_later);

static ssize_t dropper_write(struct file* file, const char __user* text, size_t size, loff_t* at) {
  int count = 0;
  if (kstrtoint_from_user(text, size, 10, &count)) return -EINVAL;
  dropper_drop(count);
  if (count < 0) {
    for_tasklet = -count;
    tasklet_schedule(&later);
    wait_for_completion(&dropped);
  }
  return size;
}

static const struct proc_ops dropper_ops = {.proc_write = dropper_write};

static int __init dropper_init(void) {
  return proc_create("dropper", 0200, NULL, &dropper_ops) ? 0 : -ENOMEM;
}

static void __exit dropper_exit(void) {
  remove_proc_entry("dropper", NULL);
  tasklet_kill(&later);
}

module_init(dropper_init);
module_exit(dropper_exit);
MODULE_DESCRIPTION("kheat test: dropped packets, and a module's own tracepoint");
MODULE_LICENSE("GPL");
