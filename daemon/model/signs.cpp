#include "daemon/model/signs.h"

#include <array>
#include <boost/unordered/unordered_flat_map.hpp>
#include <functional>
#include <utility>
#include <vector>

#include "common/text.h"
#include "daemon/model/frame_roles.h"

namespace kheat {
namespace {

struct SignFunctions {
  Signs signs;
  // Portable names. One that ends in * is a prefix. Compilers inline differently, so several
  // functions along one path are listed.
  std::string_view names;
};

constexpr auto kSignFunctions = std::to_array<SignFunctions>({
    {kReclaims,
     "try_to_free_pages do_try_to_free_pages shrink_node balance_pgdat __node_reclaim "
     "lru_gen_shrink_node"},
    {kReclaims | kAtMemoryLimit,
     "try_to_free_mem_cgroup_pages reclaim_high mem_cgroup_handle_over_high "
     "__mem_cgroup_handle_over_high"},
    {kReclaims | kSwaps,
     "do_swap_page shmem_swapin_folio swap_writepage __swap_writepage swap_writeout add_to_swap "
     "zswap_store"},
    {kCompacts, "compact_zone try_to_compact_pages kcompactd_do_work proactive_compact_node"},
    {kFaults | kChangesMappings, "page_fault_entry exc_page_fault"},
    {kChangesMappings,
     "vm_mmap_pgoff __vm_munmap do_mprotect_pkey do_madvise __do_sys_brk __do_sys_mremap"},
    {kMovesFileData,
     "do_writepages page_cache_ra_unbounded page_cache_ra_order truncate_inode_pages_range"},
    {kFlushesTlbs,
     "native_flush_tlb_multi native_flush_tlb_others kvm_flush_tlb_multi kvm_flush_tlb_others "
     "hyperv_flush_tlb_multi xen_flush_tlb_multi flush_tlb_mm_range flush_tlb_kernel_range "
     "arch_tlbbatch_flush flush_tlb_func flush_tlb_func_remote"},
    {kForks,
     "kernel_clone _do_fork copy_process do_execveat_common bprm_execve do_exit kernel_wait4 "
     "schedule_tail"},
    {kSwitches, "__schedule schedule try_to_wake_up do_sched_yield sched_ttwu_pending"},
    {kContends,
     "queued_spin_lock_slowpath native_queued_spin_lock_slowpath __pv_queued_spin_lock_slowpath "
     "__pv_queued_spin_unlock_slowpath queued_read_lock_slowpath queued_write_lock_slowpath "
     "rtlock_slowlock_locked"},
    {kContends | kQueuesForLock,
     "osq_lock rwsem_down_read_slowpath rwsem_down_write_slowpath rwsem_optimistic_spin "
     "rwsem_spin_on_owner rwsem_wake rwsem_downgrade_wake __mutex_lock mutex_spin_on_owner "
     "__mutex_unlock_slowpath rt_mutex_slowlock __rt_mutex_slowlock "
     // With PREEMPT_RT, these serve read-write semaphores too.
     "__rt_mutex_slowlock_locked rt_mutex_slowunlock __rwbase_read_lock"},
    {kReadsSlowClock,
     "acpi_pm_read acpi_pm_read_slow acpi_pm_read_verified read_hpet i8253_read "
     "xen_clocksource_get_cycles read_hv_clock_msr_cs"},
    {kRunsSeccomp, "__secure_computing __seccomp_filter seccomp_run_filters"},
    {kAudits, "__audit_* audit_filter* audit_log* kauditd_thread"},
    {kMitigates,
     "srso_* retbleed_* zen_untrain_ret entry_untrain_ret __x86_return_thunk its_return_thunk "
     "__x86_indirect_* clear_bhb_loop entry_ibpb write_ibpb speculation_ctrl_update "
     "__speculation_ctrl_update vmx_l1d_flush spectre_bhb_* spectre_v4_*"},
    {kRunsFirewall, "nft_do_chain ipt_do_table ip6t_do_table arpt_do_table ebt_do_table"},
    {kTracksConnections,
     "nf_conntrack_in __nf_conntrack_confirm nf_nat_setup_info nf_ct_iterate_cleanup "
     "ctnetlink_dump_table gc_worker"},
    {kServesDevice,
     "handle_irq_event __handle_irq_event_percpu handle_edge_irq handle_fasteoi_irq "
     "handle_level_irq"},
    {kTraces,
     "trace_call_bpf bpf_trace_run* perf_trace_* trace_event_raw_event_* kprobe_ftrace_handler "
     "kprobe_int3_handler kprobe_perf_func kretprobe_perf_func optimized_callback "
     "uprobe_notify_resume function_trace_call ftrace_ops_list_func arch_ftrace_ops_list_func "
     "prepare_ftrace_return ftrace_return_to_handler __bpf_prog_enter* __bpf_prog_exit* "
     "ptrace_stop"},
});

struct SignIndex {
  boost::unordered_flat_map<std::string_view, Signs, std::hash<std::string_view>> whole;
  std::vector<std::pair<std::string_view, Signs>> prefixes;

  SignIndex() {
    whole["[seccomp filter]"] = kRunsSeccomp;
    for (const auto& [signs, names] : kSignFunctions) {
      for (const std::string_view name : split_words(names)) {
        if (name.ends_with('*')) {
          prefixes.emplace_back(name.substr(0, name.size() - 1), signs);
        } else {
          whole[name] |= signs;
        }
      }
    }
  }
};

}  // namespace

Signs signs_of(std::string_view function) {
  static const SignIndex index;
  const std::string_view name = portable_name(function);
  if (const auto found = index.whole.find(name); found != index.whole.end()) return found->second;
  for (const auto& [prefix, signs] : index.prefixes) {
    if (name.starts_with(prefix)) return signs;
  }
  return 0;
}

Signs signs_of_call(std::string_view syscall) {
  return syscall.starts_with("clock_gettime") || syscall == "gettimeofday" ? kAsksForTime : Signs{};
}

}  // namespace kheat
