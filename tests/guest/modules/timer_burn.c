// Burns about a third of one CPU in a timer, so in softirq context, on top of whatever runs there.
#include <linux/random.h>
#include <linux/timer.h>

#include "burner.h"

static struct timer_list timer;

static NAMED void timer_burn_tick(struct timer_list* unused) {
  spin_for_ms(6);
  // An uneven period cannot fall into step with the sampling clock.
  mod_timer(&timer, jiffies + 1 + get_random_u32() % 3);
}

static int __init timer_burn_init(void) {
  timer_setup(&timer, timer_burn_tick, TIMER_PINNED);
  timer.expires = jiffies + 1;
  add_timer_on(&timer, max(cpu, 0));
  return 0;
}

static void __exit timer_burn_exit(void) { timer_delete_sync(&timer); }

module_init(timer_burn_init);
module_exit(timer_burn_exit);
MODULE_DESCRIPTION("kheat test: burns CPU in a timer");
