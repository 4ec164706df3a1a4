// tiny_vm N [stay] [-name NAME]
//
// A virtual machine on the KVM API with two vCPUs, which run one after the other. Each makes N
// writes to port 0x10, 2N cpuid exits and one write to MMIO address 0x8000, halts for 200 ms,
// reads port 0x11 and writes to port 0x20. With "stay", a thread called "device" then uses 100 ms
// of CPU time, a vhost worker is started, and the process prints "ready" and stays.
#include <fcntl.h>
#include <linux/kvm.h>
#include <linux/vhost.h>
#include <pthread.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "workload.h"

#define CODE_ADDRESS 0x1000
#define LAST_PORT 0x20

// Real mode. ESI counts the rounds.
static const unsigned char kCode[] = {
    0xe6, 0x10,             // again: out 0x10, al
    0x0f, 0xa2,             // cpuid
    0x0f, 0xa2,             // cpuid
    0x66, 0x4e,             // dec esi
    0x75, 0xf6,             // jnz again
    0xa2, 0x00,      0x80,  // mov [0x8000], al
    0xf4,                   // hlt
    0xe4, 0x11,             // in al, 0x11
    0xe6, LAST_PORT,        // out LAST_PORT, al
};

static int vm;
static int run_size;
static long rounds;

static int checked(int result, const char* what) {
  if (result < 0) die(what);
  return result;
}

void* run_vcpu(void* number) {
  const int vcpu = checked(ioctl(vm, KVM_CREATE_VCPU, number), "KVM_CREATE_VCPU");
  const struct kvm_run* run = mmap(NULL, run_size, PROT_READ | PROT_WRITE, MAP_SHARED, vcpu, 0);
  struct kvm_sregs segments;
  checked(ioctl(vcpu, KVM_GET_SREGS, &segments), "KVM_GET_SREGS");
  segments.cs.base = segments.cs.selector = 0;
  checked(ioctl(vcpu, KVM_SET_SREGS, &segments), "KVM_SET_SREGS");
  const struct kvm_regs registers = {.rip = CODE_ADDRESS, .rsi = rounds, .rflags = 2};
  checked(ioctl(vcpu, KVM_SET_REGS, &registers), "KVM_SET_REGS");
  do {
    checked(ioctl(vcpu, KVM_RUN, 0), "KVM_RUN");
    if (run->exit_reason == KVM_EXIT_HLT) {
      sleep_until(now() + 0.2);
    } else if (run->exit_reason != KVM_EXIT_IO && run->exit_reason != KVM_EXIT_MMIO) {
      fprintf(stderr, "tiny_vm: unexpected exit %u\n", run->exit_reason);
      exit(1);
    }
  } while (run->exit_reason != KVM_EXIT_IO || run->io.port != LAST_PORT);
  return NULL;
}

void* emulate_device(void* unused) {
  prctl(PR_SET_NAME, "device");
  struct timespec used = {0};
  while (used.tv_sec == 0 && used.tv_nsec < 100000000) {
    burn();
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  }
  announce("ready");
  pause();
  return unused;
}

static void create_vm(void) {
  const int kvm = checked(open("/dev/kvm", O_RDWR), "/dev/kvm");
  vm = checked(ioctl(kvm, KVM_CREATE_VM, 0), "KVM_CREATE_VM");
  run_size = checked(ioctl(kvm, KVM_GET_VCPU_MMAP_SIZE, 0), "KVM_GET_VCPU_MMAP_SIZE");
  void* memory = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  memcpy(memory, kCode, sizeof(kCode));
  const struct kvm_userspace_memory_region region = {
      .guest_phys_addr = CODE_ADDRESS, .memory_size = 4096, .userspace_addr = (__u64)memory};
  checked(ioctl(vm, KVM_SET_USER_MEMORY_REGION, &region), "KVM_SET_USER_MEMORY_REGION");
}

static void run_thread(void* (*body)(void*), void* argument) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, body, argument) != 0) die("pthread_create");
  pthread_join(thread, NULL);
}

int main(int argc, char** argv) {
  rounds = (long)argument(argc, argv, 1, 1000);
  create_vm();
  run_thread(run_vcpu, (void*)0);
  run_thread(run_vcpu, (void*)1);
  if (argc < 3 || strcmp(argv[2], "stay") != 0) return 0;
  const int vhost = checked(open("/dev/vhost-net", O_RDWR), "/dev/vhost-net");
  checked(ioctl(vhost, VHOST_SET_OWNER), "VHOST_SET_OWNER");
  run_thread(emulate_device, NULL);
  return 0;
}
