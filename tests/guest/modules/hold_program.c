// Marks a tracepoint's BPF program as under way on every CPU, as it is while it is preempted. The
// kernel then skips the program. A kernel that keeps no such mark refuses the module.
#include <linux/bpf.h>
#include <linux/filter.h>
#include <linux/module.h>

static char* pinned;
module_param(pinned, charp, 0444);
MODULE_PARM_DESC(pinned, "where the program is pinned");

static struct bpf_prog* program;

static void add_to_depth(int change) {
#ifdef HAVE_PROGRAM_DEPTH
  int cpu;
  for_each_possible_cpu(cpu) { *per_cpu_ptr((int __percpu*)program->active, cpu) += change; }
#endif
}

static int __init hold_program_init(void) {
  if (!IS_ENABLED(HAVE_PROGRAM_DEPTH)) return -EOPNOTSUPP;
  program = bpf_prog_get_type_path(pinned, BPF_PROG_TYPE_RAW_TRACEPOINT);
  if (IS_ERR(program)) return PTR_ERR(program);
  add_to_depth(1);
  return 0;
}

static void __exit hold_program_exit(void) {
  add_to_depth(-1);
  bpf_prog_put(program);
}

module_init(hold_program_init);
module_exit(hold_program_exit);
MODULE_DESCRIPTION("kheat test: makes the kernel skip a BPF program");
MODULE_LICENSE("GPL");
