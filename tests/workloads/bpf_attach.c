// bpf_attach OBJECT PROGRAM [TARGET]
//
// Loads and attaches one program of a BPF object, prints "ready", and waits to be killed.
// TARGET is the interface of an XDP program, or the folder of a cgroup's.
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <net/if.h>
#include <string.h>
#include <unistd.h>

#include "workload.h"

static struct bpf_link* attach(const struct bpf_program* program, const char* target) {
  if (!target) return bpf_program__attach(program);
  if (target[0] == '/') return bpf_program__attach_cgroup(program, open(target, O_RDONLY));
  return bpf_program__attach_xdp(program, (int)if_nametoindex(target));
}

int main(int argc, char** argv) {
  if (argc != 3 && argc != 4) return 2;
  struct bpf_object* object = bpf_object__open(argv[1]);
  if (!object) die(argv[1]);
  struct bpf_program* program = NULL;
  bpf_object__for_each_program(program, object) {
    bpf_program__set_autoload(program, strcmp(bpf_program__name(program), argv[2]) == 0);
  }
  if (bpf_object__load(object) != 0) die(argv[1]);
  program = bpf_object__find_program_by_name(object, argv[2]);
  if (!program || !attach(program, argv[3])) die(argv[2]);
  announce("ready");
  pause();
  return 0;
}
