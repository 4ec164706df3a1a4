// bpf_attach OBJECT PROGRAM
//
// Loads and attaches one program of a BPF object, prints "ready", and waits to be killed.
#include <bpf/libbpf.h>
#include <string.h>
#include <unistd.h>

#include "workload.h"

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  struct bpf_object* object = bpf_object__open(argv[1]);
  if (!object) die(argv[1]);
  struct bpf_program* program = NULL;
  bpf_object__for_each_program(program, object) {
    bpf_program__set_autoload(program, strcmp(bpf_program__name(program), argv[2]) == 0);
  }
  if (bpf_object__load(object) != 0) die(argv[1]);
  program = bpf_object__find_program_by_name(object, argv[2]);
  if (!program || !bpf_program__attach(program)) die(argv[2]);
  announce("ready");
  pause();
  return 0;
}
