#include "daemon/symbols/kernel/owners/source_owners.h"

#include <algorithm>
#include <array>
#include <vector>

#include "common/text.h"
#include "daemon/symbols/kernel/owners/pattern_table.h"

namespace kheat {
namespace {

// Owners as in Function::owner. A file that no row matches is open.
constexpr auto kSourceOwners = std::to_array<PatternTable::Row>({
    {"shared",
     "lib/* arch/lib/* rust/* kernel/locking/* kernel/rcu/* kernel/smp.c kernel/extable.c "
     "kernel/notifier.c kernel/stacktrace.c kernel/task_work.c kernel/context_tracking.c "
     "kernel/dma/* arch/kernel/paravirt* arch/kernel/unwind_* arch/kernel/stacktrace.c "
     "arch/kernel/irqflags.S arch/entry/thunk* arch/mm/physaddr.c arch/mm/maccess.c "
     "mm/slab* mm/slub.c mm/page_alloc.c mm/mempool.c mm/percpu* mm/dmapool.c mm/util.c "
     "mm/usercopy.c mm/maccess.c mm/mmzone.c mm/page_frag_cache.c mm/kfence/* mm/kasan/* "
     // What BPF programs call, whatever they are attached to.
     "kernel/bpf/core.c kernel/bpf/helpers.c kernel/bpf/hashtab.c kernel/bpf/arraymap.c "
     "kernel/bpf/lpm_trie.c kernel/bpf/bpf_lru_list.c kernel/bpf/percpu_freelist.c "
     "kernel/bpf/memalloc.c kernel/bpf/ringbuf.c kernel/bpf/bpf_local_storage.c "
     "kernel/bpf/rqspinlock.c"},
    {"memory", "mm/* arch/mm/* fs/userfaultfd.c arch/kernel/sys_x86_64.c arch/kernel/sys.c"},
    {"network",
     "net/* drivers/net/* drivers/infiniband/* kernel/bpf/devmap.c kernel/bpf/cpumap.c "
     "kernel/bpf/cgroup.c"},
    {"filesystem", "fs/* io_uring/*"},
    {"block",
     "block/* drivers/block/* drivers/md/* drivers/nvme/* drivers/scsi/* drivers/ata/* "
     "drivers/mmc/* drivers/ufs/* drivers/target/* drivers/nvdimm/*"},
    {"scheduler",
     "kernel/sched/* kernel/futex* kernel/workqueue.c kernel/stop_machine.c kernel/smpboot.c "
     "kernel/rseq.c kernel/delayacct.c arch/kernel/process* arch/kernel/fpu/* "
     "arch/kernel/fpsimd.c drivers/cpuidle/* drivers/idle/*"},
    {"process",
     "kernel/fork.c kernel/exit.c kernel/signal.c kernel/sys.c kernel/pid* kernel/cred.c "
     "kernel/kthread.c kernel/nsproxy.c kernel/ptrace.c kernel/groups.c kernel/user* "
     "kernel/ucount.c kernel/umh.c kernel/utsname* kernel/acct.c kernel/taskstats.c "
     "kernel/tsacct.c kernel/cgroup/* ipc/* fs/exec.c fs/binfmt_* fs/compat_binfmt_elf.c "
     "fs/coredump.c arch/kernel/signal* arch/kernel/ptrace.c"},
    {"time",
     "kernel/time/* drivers/clocksource/* arch/kernel/tsc* "
     "arch/kernel/hpet.c arch/kernel/pvclock.c arch/kernel/kvmclock.c arch/kernel/time.c"},
    {"security",
     "security/* certs/* kernel/audit* kernel/seccomp.c kernel/capability.c "
     "kernel/bpf/bpf_lsm.c"},
    {"crypto", "crypto/* arch/crypto/* drivers/crypto/* drivers/char/random.c"},
    {"interrupts",
     "kernel/irq/* kernel/softirq.c kernel/irq_work.c drivers/irqchip/* arch/kernel/irq* "
     "arch/kernel/apic/* arch/kernel/smp.c arch/kernel/nmi.c"},
    {"tracing",
     "kernel/trace/* kernel/events/* kernel/bpf/* kernel/kprobes.c kernel/tracepoint.c "
     "drivers/perf/* arch/events/* arch/net/* arch/kernel/ftrace* arch/kernel/kprobes/* "
     "arch/kernel/probes/* arch/kernel/uprobes.c arch/kernel/perf_*"},
    {"virtualization",
     "virt/* arch/kvm/* arch/xen/* arch/hyperv/* arch/coco/* arch/virt/* arch/kernel/kvm.c "
     "drivers/vhost/* drivers/vfio/* drivers/xen/* drivers/hv/* drivers/virt/*"},
    {"drivers", "drivers/* sound/* arch/pci/*"},
    {"entry",
     "arch/entry/* kernel/entry/* arch/kernel/entry* arch/kernel/syscall.c arch/kernel/traps.c"},

    // Well-known built-ins. A folder is here only if all of it goes into that one module.
    {"filesystem:ext4", "fs/ext4/*"},
    {"filesystem:jbd2", "fs/jbd2/*"},
    {"filesystem:xfs", "fs/xfs/*"},
    {"filesystem:btrfs", "fs/btrfs/*"},
    {"filesystem:f2fs", "fs/f2fs/*"},
    {"filesystem:erofs", "fs/erofs/*"},
    {"filesystem:squashfs", "fs/squashfs/*"},
    {"filesystem:overlay", "fs/overlayfs/*"},
    {"filesystem:9p", "fs/9p/*"},
    {"filesystem:ceph", "fs/ceph/*"},
    {"filesystem:nfsd", "fs/nfsd/*"},
    {"filesystem:fuse",
     "fs/fuse/dev.c fs/fuse/dir.c fs/fuse/file.c fs/fuse/inode.c "
     "fs/fuse/readdir.c fs/fuse/ioctl.c fs/fuse/iomode.c fs/fuse/dax.c"},
    {"filesystem:virtiofs", "fs/fuse/virtio_fs.c"},
    {"filesystem:nfs",
     "fs/nfs/client.c fs/nfs/dir.c fs/nfs/file.c fs/nfs/inode.c "
     "fs/nfs/direct.c fs/nfs/pagelist.c fs/nfs/read.c fs/nfs/write.c"},
    {"filesystem:nfsv4", "fs/nfs/nfs4* fs/nfs/pnfs* fs/nfs/delegation.c fs/nfs/callback*"},
    {"block:virtio_blk", "drivers/block/virtio_blk.c"},
    {"block:virtio_scsi", "drivers/scsi/virtio_scsi.c"},
    {"block:xen_blkfront", "drivers/block/xen-blkfront.c"},
    {"block:loop", "drivers/block/loop.c"},
    {"block:nbd", "drivers/block/nbd.c"},
    {"block:zram", "drivers/block/zram/*"},
    {"block:nvme", "drivers/nvme/host/pci.c"},
    {"block:nvme_core",
     "drivers/nvme/host/core.c drivers/nvme/host/ioctl.c drivers/nvme/host/multipath.c"},
    {"block:scsi_mod",
     "drivers/scsi/scsi.c drivers/scsi/hosts.c drivers/scsi/scsi_error.c "
     "drivers/scsi/scsi_lib.c drivers/scsi/scsi_scan.c"},
    {"block:sd_mod", "drivers/scsi/sd.c"},
    {"block:libata", "drivers/ata/libata-*"},
    {"block:dm_mod",
     "drivers/md/dm.c drivers/md/dm-table.c drivers/md/dm-linear.c "
     "drivers/md/dm-io.c drivers/md/dm-stats.c drivers/md/dm-rq.c"},
    {"block:dm_crypt", "drivers/md/dm-crypt.c"},
    {"block:md_mod", "drivers/md/md.c drivers/md/md-bitmap.c"},
    {"block:bfq", "block/bfq-*"},
    {"network:virtio_net", "drivers/net/virtio_net.c"},
    {"network:xen_netfront", "drivers/net/xen-netfront.c"},
    {"network:ena", "drivers/net/ethernet/amazon/ena/*"},
    {"network:gve", "drivers/net/ethernet/google/gve/*"},
    {"network:tun", "drivers/net/tun.c"},
    {"network:veth", "drivers/net/veth.c"},
    {"network:vxlan", "drivers/net/vxlan/* drivers/net/vxlan.c"},
    {"network:wireguard", "drivers/net/wireguard/*"},
    {"network:bridge",
     "net/bridge/br.c net/bridge/br_device.c net/bridge/br_fdb.c "
     "net/bridge/br_forward.c net/bridge/br_input.c net/bridge/br_multicast.c "
     "net/bridge/br_vlan.c"},
    {"network:nf_conntrack",
     "net/netfilter/nf_conntrack_core.c net/netfilter/nf_conntrack_standalone.c "
     "net/netfilter/nf_conntrack_expect.c net/netfilter/nf_conntrack_proto* "
     "net/netfilter/nf_conntrack_extend.c net/netfilter/nf_conntrack_ecache.c"},
    {"network:nf_nat", "net/netfilter/nf_nat_core.c net/netfilter/nf_nat_proto.c"},
    {"network:nf_tables", "net/netfilter/nf_tables_* net/netfilter/nft_set_*"},
    {"network:x_tables", "net/netfilter/x_tables.c"},
    {"network:ip_tables", "net/ipv4/netfilter/ip_tables.c"},
    {"network:ip6_tables", "net/ipv6/netfilter/ip6_tables.c"},
    {"drivers:virtio_ring", "drivers/virtio/virtio_ring.c"},
    {"drivers:virtio_pci", "drivers/virtio/virtio_pci_common.c drivers/virtio/virtio_pci_modern.c"},
    {"drivers:virtio_mmio", "drivers/virtio/virtio_mmio.c"},
    {"drivers:virtio_balloon", "drivers/virtio/virtio_balloon.c"},
    {"virtualization:kvm",
     "virt/kvm/* arch/kvm/x86.c arch/kvm/emulate.c arch/kvm/lapic.c "
     "arch/kvm/mmu/*"},
    {"virtualization:kvm_intel", "arch/kvm/vmx/*"},
    {"virtualization:kvm_amd", "arch/kvm/svm/*"},
});

// Modules from outside the tree.
constexpr auto kOutsideModules = std::to_array<PatternTable::Row>({
    {"filesystem",
     "zfs spl zavl zcommon zlua znvpair zunicode zzstd lustre ldiskfs obdclass ptlrpc beegfs "
     "mmfs* openafs bcachefs vboxsf"},
    {"crypto", "icp"},
    {"block", "drbd* scst* dattobd kvdo"},
    {"network", "lnet ksocklnd ko2iblnd pf_ring r8125 r8168 ovpn_dco* mlx* ib_* xt_* nf_* nft_*"},
    {"virtualization", "vboxdrv vboxguest vmmon"},
    {"security", "falcon_* lkrg p_lkrg"},
    {"tracing", "falco scap sysdig* lttng_* stap_*"},
    {"drivers", "nvidia* amdgpu amdkcl evdi v4l2loopback"},
});

}  // namespace

std::string plain_source_path(std::string_view path) {
  std::vector<std::string_view> parts;
  for (const std::string_view part : split(path, '/')) {
    if (part == "..") {
      if (!parts.empty()) parts.pop_back();
    } else if (!part.empty() && part != ".") {
      parts.push_back(part);
    }
  }
  if (parts.size() > 2 && parts[0] == "arch") parts.erase(parts.begin() + 1);
  std::string plain;
  for (const std::string_view part : parts) plain.append(plain.empty() ? "" : "/").append(part);
  return plain;
}

Owner owner_of_source(std::string_view path) {
  static const PatternTable table(kSourceOwners);
  return parse_owner(table.find(path));
}

bool counts_as_builtin(std::string_view path, std::string_view module) {
  constexpr auto kPartOfTheCore = std::to_array<std::string_view>(
      {"unix", "ipv6", "af_packet", "tcp_cubic", "binfmt_elf", "binfmt_script"});
  return owner_of_source(path).subsystem != Subsystem::unknown &&
         std::ranges::find(kPartOfTheCore, module) == kPartOfTheCore.end();
}

Owner owner_of_known_module(std::string_view module) {
  for (const PatternTable::Row& row : kSourceOwners) {
    const Owner owner = parse_owner(row.value);
    if (!module.empty() && owner.builtin == module) return {owner.subsystem};
  }
  static const PatternTable table(kOutsideModules);
  return parse_owner(table.find(module));
}

}  // namespace kheat
