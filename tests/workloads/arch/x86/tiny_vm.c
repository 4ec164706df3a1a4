// tiny_vm N [stay] [-name NAME]
//
// A virtual machine on the KVM API with two vCPUs, which run one after the other. Each makes N
// writes to port 0x10, 2N cpuid exits and one write to MMIO address 0x8000, halts for 200 ms,
// reads port 0x11 and writes to port 0x20. With "stay", the halt is in the kernel; a thread
// called "device" then uses 100 ms of CPU time beside a vhost worker, and prints "ready".
#include <errno.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <linux/vhost.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "../../workload.h"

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
static bool stays;

static int checked(int result, const char* what) {
  if (result < 0) die(what);
  return result;
}

static void ignore(int number) { (void)number; }

static void mask_alarm(int how) {
  sigset_t alarm;
  sigemptyset(&alarm);
  sigaddset(&alarm, SIGALRM);
  pthread_sigmask(how, &alarm, NULL);
}

static void make_runnable(int vcpu) {
  const struct kvm_mp_state state = {KVM_MP_STATE_RUNNABLE};
  checked(ioctl(vcpu, KVM_SET_MP_STATE, &state), "KVM_SET_MP_STATE");
}

// Runs to the next exit. A halt in the kernel ends at the second alarm that finds it.
static void run_to_exit(int vcpu) {
  for (int alarms = 0; ioctl(vcpu, KVM_RUN, 0) < 0;) {
    if (errno != EINTR) die("KVM_RUN");
    struct kvm_mp_state state;
    checked(ioctl(vcpu, KVM_GET_MP_STATE, &state), "KVM_GET_MP_STATE");
    if (state.mp_state == KVM_MP_STATE_HALTED && ++alarms == 2) make_runnable(vcpu);
  }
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
  make_runnable(vcpu);
  mask_alarm(SIG_UNBLOCK);
  do {
    run_to_exit(vcpu);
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
  const struct kvm_enable_cap local_apic = {.cap = KVM_CAP_SPLIT_IRQCHIP};
  if (stays) checked(ioctl(vm, KVM_ENABLE_CAP, &local_apic), "KVM_ENABLE_CAP");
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
  stays = argc > 2 && strcmp(argv[2], "stay") == 0;
  create_vm();
  signal(SIGALRM, ignore);
  mask_alarm(SIG_BLOCK);
  if (stays) ualarm(200000, 200000);
  run_thread(run_vcpu, (void*)0);
  run_thread(run_vcpu, (void*)1);
  if (!stays) return 0;
  const int vhost = checked(open("/dev/vhost-net", O_RDWR), "/dev/vhost-net");
  checked(ioctl(vhost, VHOST_SET_OWNER), "VHOST_SET_OWNER");
  run_thread(emulate_device, NULL);
  return 0;
}
