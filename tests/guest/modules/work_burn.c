// Keeps a CPU busy from a work queue: partly in crc32_le, and partly in a function that has the
// same name as one of burn_a's.
#include <linux/crc32.h>
#include <linux/workqueue.h>

#include "burner.h"

static u8 block[1 << 14];
static u32 checksum;

static NAMED void burn_a_spin(void) { spin(); }

static void work_burn_item(struct work_struct* work) {
  burn_a_spin();
  checksum = crc32_le(checksum, block, sizeof(block));
  queue_work(system_long_wq, work);
}

static DECLARE_WORK(item, work_burn_item);

static int __init work_burn_init(void) {
  queue_work_on(cpu >= 0 ? cpu : WORK_CPU_UNBOUND, system_long_wq, &item);
  return 0;
}

static void __exit work_burn_exit(void) { cancel_work_sync(&item); }

module_init(work_burn_init);
module_exit(work_burn_exit);
MODULE_VERSION("1.2.3");
MODULE_DESCRIPTION("kheat test: burns CPU on a work queue");
