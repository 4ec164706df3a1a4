#include "client/commands/commands.h"
#include "client/commands/traced_view.h"
#include "common/text.h"

namespace kheat {
namespace {

int run_kvm(Invocation& invocation) {
  auto request = invocation.request<v1::KvmRequest>();
  request.set_by(invocation.value("--by"));
  request.set_sort(invocation.value("--sort"));
  request.set_limit(invocation.limit(20));
  for (const std::string& glob : invocation.values("--vm")) request.add_vms(valid_utf8(glob));
  for (const std::string& list : invocation.values("--vcpu")) {
    for (const unsigned vcpu : parse_cpu_list(list)) request.add_vcpus(vcpu);
  }
  return show_trace(invocation, "kvm", request, kvm_text);
}

}  // namespace

Command kvm_command() {
  return {
      .name = "kvm",
      .summary = "What virtual machines cost the host, and why they exit",
      .details =
          "For each VM, the time in the guest, in KVM, in the VMM's threads and in vhost workers, "
          "and the time its vCPUs waited for a CPU. OVERHEAD is all but the guest's share of "
          "that. Time halted is not overhead, and is no part of an exit's time.\n\n"
          "Exits are traced only while someone asks, so the default range is the next 10 s. "
          "Where kheatd is configured to keep the trace on, it is the last 10 s.",
      .takes = kView,
      .options = {{"--by", "WHAT", "what parts a VM's exits", {"reason", "vcpu", "port", "mmio"}},
                  {"--sort", "COLUMN", "what orders them", {"time", "count", "max"}},
                  {"--vm", "GLOB", "only VMs of this name", {}, 0, true},
                  {"--vcpu", "LIST", "only the exits of these vCPUs, such as 0-3", {}, 0, true}},
      .examples = {{"kheat kvm --follow", "every VM's exits, each second"},
                   {"kheat kvm --vm db1 --by mmio --for 30s", "the devices behind one VM's exits"}},
      .run = run_kvm,
  };
}

}  // namespace kheat
