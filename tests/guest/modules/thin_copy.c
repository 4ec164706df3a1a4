// A timer that does little but call memcpy, which has no stack frame.
#include <linux/random.h>
#include <linux/timer.h>
#include <linux/vmalloc.h>

#include "burner.h"

static struct timer_list timer;
static char* halves;
static unsigned long size = 1 << 20;
module_param(size, ulong, 0444);

static NAMED void thin_copy_tick(struct timer_list* unused) {
  const ktime_t end = ktime_add_ms(ktime_get(), 6);
  while (ktime_before(ktime_get(), end)) memcpy(halves, halves + size, size);
  // An uneven period cannot fall into step with the sampling clock.
  mod_timer(&timer, jiffies + msecs_to_jiffies(4 + get_random_u32() % 8));
}

static int __init thin_copy_init(void) {
  halves = vzalloc(2 * size);
  if (!halves) return -ENOMEM;
  timer_setup(&timer, thin_copy_tick, TIMER_PINNED);
  timer.expires = jiffies + 1;
  add_timer_on(&timer, max(cpu, 0));
  return 0;
}

static void __exit thin_copy_exit(void) {
  timer_delete_sync(&timer);
  vfree(halves);
}

module_init(thin_copy_init);
module_exit(thin_copy_exit);
MODULE_DESCRIPTION("kheat test: calls memcpy from a timer");
