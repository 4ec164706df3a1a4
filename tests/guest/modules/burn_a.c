// Burns in burn_a_init for init_ms, then in burn_a_spin until it is unloaded.
// burn_b is the same size, so either one takes over the addresses that the other has left.
#include "burner.h"

static int init_ms;
module_param(init_ms, int, 0444);

static NAMED void burn_a_spin(void) { spin(); }

static int burn_a_thread(void* unused) {
  while (keep_burning()) burn_a_spin();
  return 0;
}

static int __init burn_a_init(void) {
  spin_for_ms(init_ms);
  return start_burner(burn_a_thread);
}

module_init(burn_a_init);
module_exit(stop_burner);
MODULE_DESCRIPTION("kheat test: burns CPU in its own code");
