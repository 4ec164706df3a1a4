// Burns in burn_b_init for init_ms, then in burn_b_spin until it is unloaded.
// burn_a is the same size, so either one takes over the addresses that the other has left.
#include "burner.h"

static int init_ms;
module_param(init_ms, int, 0444);

static NAMED void burn_b_spin(void) { spin(); }

static int burn_b_thread(void* unused) {
  while (keep_burning()) burn_b_spin();
  return 0;
}

static int __init burn_b_init(void) {
  spin_for_ms(init_ms);
  return start_burner(burn_b_thread);
}

module_init(burn_b_init);
module_exit(stop_burner);
MODULE_DESCRIPTION("kheat test: burns CPU in its own code");
