// Burns CPU while its thread is marked as a vCPU, as KVM's is on its way into and out of a guest.
#include "burner.h"

static NAMED int world_switch_thread(void* unused) {
  while (keep_burning()) {
    current->flags |= PF_VCPU;
    spin();
    current->flags &= ~PF_VCPU;
  }
  return 0;
}

static int __init world_switch_init(void) { return start_burner(world_switch_thread); }

module_init(world_switch_init);
module_exit(stop_burner);
MODULE_DESCRIPTION("kheat test: host code in a vCPU's thread");
