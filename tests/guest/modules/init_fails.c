// Burns in its init function and then refuses to load, so it is never live and raises no uevent.
#include "burner.h"

static int init_ms = 1000;
module_param(init_ms, int, 0444);

static int __init init_fails_init(void) {
  spin_for_ms(init_ms);
  return -ENODEV;
}

module_init(init_fails_init);
MODULE_DESCRIPTION("kheat test: burns CPU and fails to load");
