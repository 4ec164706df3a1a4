#include "daemon/symbols/kernel/owners/function_sources.h"

#include <algorithm>
#include <array>

#include "daemon/model/frame_roles.h"
#include "daemon/symbols/kernel/owners/pattern_table.h"

namespace kheat {
namespace {

// Names are without their leading underscores. A folder stands for any of its files that has the
// folder's own owner.
constexpr auto kUsualSources = std::to_array<PatternTable::Row>({
    {"lib/",
     "memcpy memcpy_orig memcpy_erms memmove memset memset_orig memset_erms memcmp bcmp memchr "
     "memchr_inv strlen strnlen strcmp strncmp strcpy strncpy strchr strrchr strscpy "
     "sized_strscpy strncpy_from_user strnlen_user copy_from_user copy_to_user copy_user_* "
     "arch_copy_to_user arch_copy_from_user arch_clear_user clear_user* rep_movs_* rep_stos_* "
     "clear_page clear_page_erms clear_page_rep clear_page_orig clear_pages_unrolled copy_page "
     "copy_page_regs get_user_1 get_user_2 get_user_4 get_user_8 get_user_nocheck_* put_user_1 "
     "put_user_2 put_user_4 put_user_8 put_user_nocheck_* csum_partial* csum_and_copy_from_user "
     "csum_and_copy_to_user csum_ipv6_magic ip_compute_csum do_csum sw_hweight* delay_tsc "
     "delay_halt* udelay const_udelay iov_iter_* iovec_from_user import_iovec import_ubuf "
     "import_single_range copy_to_iter copy_from_iter* copy_page_to_iter* copy_page_from_iter* "
     "copy_folio_from_iter* copyin copyout fault_in_iov_iter_* xas_* xa_* radix_tree_* idr_* "
     "ida_* mas_* mtree_* mast_* mab_* rb_insert_* rb_erase* rb_next* rb_prev rb_first* rb_last "
     "rb_replace_node* timerqueue_* plist_* llist_* list_add_valid* list_del_entry_valid* "
     "list_sort lockref_* percpu_counter_* percpu_ref_* find_first_bit find_first_and_bit "
     "find_first_zero_bit find_next_bit find_next_and* find_next_or_bit find_next_zero_bit "
     "find_last_bit find_nth_* bitmap_and* bitmap_or* bitmap_set bitmap_clear bitmap_weight* "
     "bitmap_equal bitmap_subset bitmap_intersects bitmap_find_next_* cpumask_next* "
     "cpumask_any_* sbitmap_* sbq_* sg_init_* sg_next sg_alloc_table* sg_free_table* sg_miter_* "
     "rhashtable_* siphash_* hsiphash_* vsnprintf snprintf sprintf scnprintf format_decode "
     "put_dec* kstrto* kobject_* kfifo_* nla_put* nla_reserve* nla_parse nla_validate* errseq_* "
     "fprop_* dql_* crc32_le* crc32c_le* crc32_body chacha_block_generic chacha_permute "
     "blake2s_compress_generic ZSTD_* HUF_* FSE_* LZ4_* lzo1x_* zlib_* xxh32* xxh64* sort sort_r "
     "bsearch int_sqrt refcount_dec_* refcount_warn_saturate ip4_string ip4_addr_string* "
     "ip6_string ip6_compressed_string ip6_addr_string* mt_find* mt_destroy_walk mt_free_walk "
     "copy_mc_to_* copy_mc_enhanced_fast_string copy_mc_fragile number widen_string"},
    {"kernel/locking/",
     "raw_spin_* raw_read_lock* raw_read_unlock* raw_write_lock* raw_write_unlock* queued_spin_* "
     "queued_read_* queued_write_* native_queued_spin_* pv_queued_spin_* osq_* mutex_* "
     "ww_mutex_* rt_mutex_* rt_spin_* rtlock_* rwsem_* down down_* up up_read up_write "
     "downgrade_write percpu_down_* percpu_up_* percpu_rwsem_*"},
    {"kernel/rcu/",
     "rcu_read_* rcu_core* rcu_do_batch rcu_gp_* rcu_all_qs rcu_note_context_switch "
     "rcu_sched_clock_irq rcu_segcblist_* rcu_cblist_* rcu_report_* rcu_accelerate_* rcu_nocb_* "
     "rcu_preempt_* rcu_is_* rcu_softirq_qs rcu_qs call_rcu call_rcu_common note_gp_changes "
     "synchronize_rcu* synchronize_srcu* srcu_read_* srcu_gp_* srcu_invoke_callbacks"},
    {"kernel/smp.c",
     "smp_call_function* smp_call_single_queue on_each_cpu_cond_mask "
     "flush_smp_call_function_queue generic_exec_single generic_smp_call_function_*"},
    {"kernel/context_tracking.c", "ct_kernel_* ct_idle_* ct_irq_* ct_nmi_* ct_user_*"},
    {"kernel/task_work.c", "task_work_*"},
    {"kernel/notifier.c",
     "notifier_call_chain atomic_notifier_* blocking_notifier_* raw_notifier_*"},
    {"kernel/dma/",
     "dma_map_page_attrs dma_unmap_page_attrs dma_map_sg* dma_unmap_sg* dma_direct_* dma_sync_s* "
     "swiotlb_*"},
    {"arch/mm/physaddr.c", "virt_addr_valid phys_addr"},
    {"mm/slub.c",
     "kmem_cache_* kmalloc* kfree kfree_sensitive krealloc* ksize slab_alloc* slab_free* "
     "slab_update_freelist allocate_slab new_slab free_slab deactivate_slab discard_slab "
     "put_cpu_partial* put_partials unfreeze_partials get_partial* get_any_partial "
     "shuffle_freelist check_heap_object should_failslab cmpxchg_double_slab"},
    {"mm/page_alloc.c",
     "get_page_from_freelist rmqueue* free_pages free_pages_ok free_pages_prepare free_unref_* "
     "free_frozen_page* free_pcp* free_one_page get_free_pages* get_zeroed_page prep_new_page "
     "prep_compound_page post_alloc_hook zone_watermark_ok* page_frag_* alloc_pages_slowpath "
     "should_fail_alloc_page"},
    {"mm/util.c",
     "kvmalloc* kvfree kmemdup* kstrdup* kstrndup kfree_const memdup_user* vm_mmap_pgoff "
     "vm_enough_memory folio_mapping vmalloc_array* vma_set_file vma_is_stack_for_current"},
    {"mm/usercopy.c", "check_object_size check_stack_object"},
    {"mm/mempool.c", "mempool_*"},
    {"mm/percpu.c",
     "pcpu_alloc* pcpu_free_area pcpu_block_* pcpu_chunk_* pcpu_find_block_fit pcpu_next_* "
     "pcpu_memcg_* alloc_percpu* free_percpu pcpu_obj_full_size"},
    {"mm/mmzone.c",
     "next_zones_zonelist next_zone next_online_pgdat first_online_pgdat lruvec_init"},
    {"mm/",
     "handle_mm_fault handle_pte_fault do_anonymous_page do_wp_page wp_page_* do_fault "
     "do_read_fault do_swap_page finish_fault do_set_pte set_pte_range copy_page_range "
     "copy_pte_range copy_present_ptes unmap_page_range unmap_vmas unmap_single_vma unmap_region "
     "zap_p* free_pgtables free_pgd_range pte_alloc pmd_alloc pud_alloc pte_offset_map* "
     "vm_normal_* lock_vma_under_rcu lock_mm_and_find_vma vma_* vms_* anon_vma_* "
     "unlink_anon_vmas unlink_file_vma* find_vma* mmap_region do_mmap exit_mmap do_vmi_* "
     "do_mas_* vm_munmap vm_unmapped_area split_vma mprotect_fixup change_protection* "
     "do_mprotect_pkey do_madvise madvise_* ksys_mmap_pgoff sys_brk sys_munmap sys_mprotect "
     "sys_madvise sys_mremap tlb_finish_mmu tlb_flush_mmu* tlb_gather_mmu* tlb_batch_* "
     "tlb_remove_* filemap_* generic_perform_write generic_file_read_iter "
     "generic_file_write_iter folio_add_* folio_remove_rmap* folio_mark_* folio_unlock "
     "folio_wait_* folio_wake_bit folio_batch_* folio_end_* folio_put* folios_put* "
     "folio_start_writeback folio_clear_dirty_for_io folio_referenced* page_add_* "
     "page_remove_rmap page_counter_* page_vma_mapped_walk release_pages lru_* lruvec_* "
     "mod_lruvec_* mod_node_page_state mod_zone_page_state mod_memcg_* mem_cgroup_* memcg_* "
     "obj_cgroup_* try_charge_memcg charge_memcg uncharge_* count_memcg_events refill_obj_stock "
     "refill_stock mod_objcg_state list_lru_* workingset_* shrink_node* shrink_lruvec "
     "shrink_folio_list shrink_page_list shrink_slab* try_to_unmap* rmap_walk* balance_pgdat "
     "kswapd* kcompactd* compact_zone* compaction_* isolate_* migrate_pages* "
     "balance_dirty_pages* truncate_inode_* shmem_* zswap_* zs_* khugepaged* ksm_* damon_* gup_* "
     "get_user_pages* pin_user_pages* follow_page* vmalloc* vfree* vmap* vunmap* alloc_vmap_area "
     "free_pages_and_swap_cache hugetlb_fault hugetlb_no_page try_to_free_pages "
     "try_to_free_mem_cgroup_pages do_try_to_free_pages page_cache_ra_* page_cache_sync_ra "
     "page_cache_async_ra swap_writepage* swap_writeout swap_read_folio swap_readpage "
     "swap_cache_* mlock_* mark_page_accessed memfd_* sys_memfd_create inode_to_bdi "
     "ptep_clear_flush cgroup_throttle_swaprate folio_throttle_swaprate refresh_cpu_vm_stats "
     "vmstat_update generic_fadvise"},
    {"arch/mm/",
     "do_user_addr_fault exc_page_fault do_page_fault do_mem_abort do_translation_fault "
     "flush_tlb_* native_flush_tlb_* switch_mm_irqs_off switch_mm enter_lazy_tlb pte_alloc_one "
     "pgd_alloc pgd_free pte_free_tlb pmd_free_tlb pud_free_tlb check_and_switch_context "
     "vm_get_page_prot pte_mkwrite pmd_mkwrite arch_check_zapped_* ptep_set_access_flags "
     "ptep_test_and_clear_young ptep_clear_flush_young untrack_pfn* track_pfn_* access_error"},
    {"kernel/sched/",
     "schedule schedule_idle schedule_tail schedule_preempt_disabled io_schedule* "
     "preempt_schedule* cond_resched* finish_task_switch try_to_wake_up ttwu_* wake_up "
     "wake_up_process wake_up_state wake_up_q wake_up_new_task wake_up_common* wake_up_sync* "
     "wake_up_locked* wake_up_bit wake_up_var wake_q_* wait_for_completion* wait_for_common* "
     "wait_on_bit* out_of_line_wait_on_bit* bit_wait* prepare_to_wait* finish_wait "
     "add_wait_queue* remove_wait_queue init_waitqueue_head autoremove_wake_function "
     "default_wake_function complete complete_all pick_next_* pick_task_* pick_eevdf put_prev_* "
     "set_next_* enqueue_task* dequeue_task* enqueue_entity dequeue_entit* update_curr* "
     "update_load_avg* update_rq_clock* update_cfs_* update_sd_* select_task_rq* select_idle_* "
     "load_balance newidle_balance sched_balance_* sched_tick scheduler_tick sched_clock_cpu "
     "sched_ttwu_pending do_sched_yield sys_sched_* yield yield_to yield_task_* resched_curr* "
     "raw_spin_rq_* psi_* cpuacct_* do_idle cpu_startup_entry default_idle_call cpu_idle_poll "
     "preempt_count_add preempt_count_sub migrate_enable migrate_disable mm_cid_* sched_mm_cid_* "
     "scx_* idle_cpu available_idle_cpu sched_fork sched_cgroup_fork rt_mutex_setprio "
     "rt_mutex_schedule rt_mutex_pre_schedule rt_mutex_post_schedule"},
    {"kernel/futex/", "futex_* do_futex sys_futex* get_futex_key"},
    {"kernel/workqueue.c",
     "worker_thread process_one_work process_scheduled_works queue_work queue_work_on "
     "queue_delayed_work* mod_delayed_work_on flush_work flush_workqueue kick_pool pwq_* "
     "wq_worker_*"},
    {"kernel/rseq.c", "rseq_* sys_rseq"},
    {"kernel/delayacct.c", "delayacct_*"},
    {"arch/kernel/process.c",
     "switch_to switch_to_xtra copy_thread default_idle arch_cpu_idle* mwait_idle "
     "arch_dup_task_struct exit_thread current_save_fsgs do_arch_prctl_64 start_thread*"},
    {"arch/kernel/fpu/",
     "fpu_* fpregs_* switch_fpu_return restore_fpregs_from_fpstate save_fpregs_to_fpstate "
     "os_xsave kernel_fpu_*"},
    {"drivers/cpuidle/", "cpuidle_enter* cpuidle_select cpuidle_reflect menu_select poll_idle"},
    {"kernel/fork.c",
     "kernel_clone copy_process dup_mm dup_mmap dup_task_struct mm_init mm_alloc mm_release "
     "mmput mmdrop put_task_struct put_task_stack free_task sys_clone* sys_vfork sys_fork "
     "account_kernel_stack memcg_charge_kernel_stack exit_task_stack_account copy_namespaces "
     "exit_task_namespaces"},
    {"kernel/exit.c",
     "do_exit do_group_exit release_task do_wait kernel_wait4 wait_consider_task sys_wait4 "
     "sys_waitid sys_exit* put_task_struct_rcu_user delayed_put_task_struct rcuwait_wake_up"},
    {"kernel/signal.c",
     "get_signal send_signal* do_send_sig_info dequeue_signal complete_signal do_sigaction "
     "do_notify_parent recalc_sigpending sigprocmask set_current_blocked sys_rt_sigaction "
     "sys_rt_sigprocmask sys_kill sys_tgkill"},
    {"kernel/sys.c",
     "sys_getpid sys_getppid sys_gettid sys_getuid sys_geteuid sys_prctl sys_prlimit64 getrusage "
     "do_prlimit"},
    {"kernel/pid.c",
     "alloc_pid free_pid put_pid find_vpid find_get_pid pid_task pid_vnr task_pid_nr_ns "
     "task_active_pid_ns attach_pid detach_pid find_task_by_*"},
    {"kernel/cred.c", "prepare_creds copy_creds commit_creds put_cred* exit_creds"},
    {"kernel/kthread.c", "kthread kthreadd kthread_*"},
    {"kernel/cgroup/", "cgroup_rstat_* cgroup_post_fork cgroup_can_fork cgroup_exit css_*"},
    {"fs/exec.c",
     "do_execveat_common bprm_execve begin_new_exec setup_arg_pages copy_strings alloc_bprm "
     "free_bprm sys_execve*"},
    {"fs/binfmt_elf.c", "load_elf_* create_elf_tables elf_load elf_map"},
    {"kernel/time/",
     "hrtimer_* do_nanosleep schedule_timeout* schedule_hrtimeout* usleep_range* msleep* tick_* "
     "timekeeping_* clockevents_* clocksource_* posix_cpu_* posix_timer_* posix_get_* mod_timer* "
     "add_timer* del_timer* timer_delete* lock_timer_base run_timer* call_timer_fn "
     "init_timer_key update_process_times update_wall_time sys_clock_* sys_nanosleep "
     "sys_gettimeofday get_timespec64 put_timespec64 jiffies_to_* nsecs_to_jiffies* "
     "ns_to_timespec64 tmigr_* ktime_get ktime_get_ts64 ktime_get_real_ts64 ktime_get_coarse_* "
     "ktime_get_with_offset ktime_get_update_offsets_now ktime_get_mono_fast_ns "
     "ktime_get_seconds ktime_get_real_seconds process_timeout"},
    {"arch/kernel/tsc.c", "read_tsc native_sched_clock sched_clock_noinstr"},
    {"arch/kernel/hpet.c", "read_hpet"},
    {"arch/kernel/kvmclock.c",
     "kvm_clock_get_cycles kvm_clock_read kvm_sched_clock_read pvclock_clocksource_read*"},
    {"drivers/clocksource/", "acpi_pm_read* arch_counter_* arch_timer_handler_*"},
    {"kernel/softirq.c",
     "handle_softirqs do_softirq irq_enter* irq_exit* local_bh_* raise_softirq* run_ksoftirqd "
     "tasklet_*"},
    {"kernel/irq/",
     "handle_irq_event* handle_edge_irq handle_fasteoi_irq handle_level_irq "
     "handle_percpu_devid_irq irq_thread*"},
    {"kernel/irq_work.c", "irq_work_*"},
    {"arch/kernel/apic/",
     "common_interrupt sysvec_apic_* sysvec_call_function* sysvec_reschedule_ipi sysvec_irq_work "
     "x2apic_send_* native_apic_* native_send_call_func_* native_smp_send_reschedule "
     "default_send_IPI_* lapic_next_* flat_send_IPI_*"},
    {"drivers/irqchip/", "gic_handle_irq gic_ipi_* gic_eoi*"},
    {"arch/entry/",
     "do_syscall_64 do_fast_syscall_32 do_int80_* x64_sys_call ia32_sys_call entry_* asm_exc_* "
     "asm_sysvec_* asm_common_interrupt ret_from_fork_asm switch_to_asm clear_bhb_loop "
     "write_ibpb sync_regs"},
    {"arch/kernel/entry-common.c", "el0_* el0t_* el1_* el1h_* do_el0_svc* invoke_syscall"},
    {"kernel/entry/",
     "syscall_enter_from_user_mode* syscall_exit_to_user_mode* syscall_exit_work "
     "syscall_trace_enter exit_to_user_mode* irqentry_*"},
    {"arch/kernel/kvm.c",
     "kvm_wait kvm_kick_cpu kvm_guest_apic_eoi_write kvm_flush_tlb_multi kvm_send_ipi_mask* "
     "kvm_steal_clock kvm_async_pf_task_*"},
    {"security/",
     "security_* selinux_* avc_* apparmor_* aa_* smack_* tomoyo_* landlock_* ima_* evm_* "
     "cap_capable cap_vm_enough_memory cap_mmap_* cap_inode_* cap_bprm_*"},
    {"kernel/audit.c",
     "kauditd_* audit_syscall_* audit_filter* audit_log* audit_inode* audit_reset_context "
     "audit_getname audit_comparator"},
    {"kernel/seccomp.c", "seccomp_* secure_computing populate_seccomp_data"},
    {"kernel/capability.c", "capable ns_capable* has_capability* capable_wrt_inode_uidgid"},
    {"crypto/", "crypto_* skcipher_* shash_* ahash_* scatterwalk_*"},
    {"drivers/char/random.c",
     "get_random_* crng_* urandom_read* sys_getrandom add_interrupt_randomness "
     "add_device_randomness mix_pool_bytes"},
    {"kernel/events/",
     "perf_event_* perf_output_* perf_swevent_* perf_iterate_* perf_prepare_sample"},
    {"kernel/trace/",
     "ring_buffer_* tracing_* trace_call_bpf bpf_trace_run* ftrace_ops_* blk_trace* "
     "blk_add_trace* blk_log_* bpf_probe_read_*"},
    {"kernel/bpf/", "sys_bpf bpf_check bpf_prog_enter* bpf_prog_exit* btf_*"},
    {"kernel/bpf/hashtab.c", "htab_*"},
    {"fs/",
     "vfs_* ksys_read ksys_write ksys_lseek ksys_pread64 ksys_pwrite64 sys_read sys_write "
     "sys_readv sys_writev sys_pread64 sys_pwrite64 sys_open* sys_close* sys_newfstat* sys_statx "
     "sys_ioctl sys_fcntl sys_getdents* sys_epoll_* sys_poll sys_ppoll sys_select sys_pselect6 "
     "rw_verify_area do_sys_open* do_filp_open do_dentry_open path_openat path_lookupat "
     "path_init link_path_walk walk_component lookup_fast step_into filename_lookup getname* "
     "putname inode_permission generic_permission d_lookup* d_alloc* dput dentry_* fput fget* "
     "fdget* fd_install alloc_fd alloc_empty_file filp_close dup_fd mntput* mnt_want_write* "
     "mnt_get_write_access iput evict inode_init_* mark_inode_dirty touch_atime "
     "atime_needs_update file_update_time current_time pipe_read pipe_write pipe_poll "
     "anon_pipe_* ep_* do_epoll_* do_sys_poll do_select eventfd_* seq_read* seq_printf "
     "proc_pid_* kernfs_* fsnotify* locks_* iomap_* wb_writeback wb_workfn writeback_sb_inodes "
     "writeback_single_inode block_write_* block_commit_write find_get_block* getblk* "
     "bdev_getblk mark_buffer_* splice_* dcache_* simple_lookup proc_sys_* proc_self_* proc_fd_* "
     "proc_reg_* timerfd_* signalfd_* sys_sendfile* try_to_free_buffers alloc_buffer_head "
     "free_buffer_head dquot_* fscrypt_* posix_acl_* get_cached_acl legitimize_* lookup_mnt "
     "mnt_drop_write* mnt_put_write_access seq_open seq_write seq_put* mangle_path show_map* "
     "show_vma_* show_stat do_task_stat proc_alloc_inode dnotify_* inotify_* fanotify_* wbc_* "
     "inode_attach_wb"},
    {"io_uring/", "io_uring_* io_submit_sqes io_issue_sqe io_req_* io_wq_* sys_io_uring_*"},
    {"block/", "blk_* blkdev_* blkcg_* blkg_* bio_* submit_bio* elv_* wbt_* rq_qos_*"},
    {"net/",
     "tcp_* tcp4_* tcp6_* udp_* udp4_* udp6_* udpv6_* inet_* inet6_* ip_* ip4_* ip6_* ipv4_* "
     "ipv6_* icmp_* fib_* fib4_* fib6_* neigh_* dst_* skb_* pskb_* alloc_skb* kfree_skb* "
     "consume_skb build_skb* napi_* netif_* netdev_* dev_queue_xmit dev_hard_start_xmit "
     "dev_gro_receive validate_xmit_* net_rx_action net_tx_action process_backlog "
     "enqueue_to_backlog eth_type_trans sock_* sk_* lock_sock* release_sock sockfd_* sys_send* "
     "sys_recv* sys_socket* sys_accept* sys_connect move_addr_to_* unix_* scm_* netlink_* "
     "packet_rcv* tpacket_* rtnl_* qdisc_* tcf_* sch_direct_xmit xfrm_* mptcp_* nf_* nft_* xt_* "
     "xdp_* cubictcp_* vsock_* bpf_prog_test_run_* bpf_test_run"},
    {"drivers/net/loopback.c", "loopback_xmit"},
    {"drivers/",
     "tty_* n_tty_* pty_* uart_* serial8250_* pci_bus_* acpi_ns_* acpi_ps_* acpi_ex_* acpi_ut_* "
     "acpi_ds_* iommu_dma_* read_zero read_iter_zero write_null"},
    {"fs/ext4/", "ext4_*"},
    {"fs/jbd2/", "jbd2_* kjournald2 start_this_handle"},
    {"fs/xfs/", "xfs_* xlog_* xfsaild*"},
    {"fs/btrfs/", "btrfs_*"},
    {"fs/f2fs/", "f2fs_*"},
    {"fs/erofs/", "erofs_* z_erofs_*"},
    {"fs/squashfs/", "squashfs_*"},
    {"fs/overlayfs/", "ovl_*"},
    {"fs/fuse/file.c", "fuse_*"},
    {"fs/fuse/virtio_fs.c", "virtio_fs_*"},
    {"drivers/block/virtio_blk.c", "virtblk_* virtio_queue_rq*"},
    {"drivers/block/loop.c",
     "loop_queue_rq loop_process_work loop_workfn loop_rootcg_workfn lo_rw_aio* lo_complete_rq"},
    {"drivers/block/zram/", "zram_* zcomp_*"},
    {"drivers/scsi/virtio_scsi.c", "virtscsi_*"},
    {"drivers/nvme/host/pci.c", "nvme_queue_rq* nvme_irq nvme_pci_* nvme_poll_cq nvme_prep_rq"},
    {"drivers/md/dm-crypt.c", "kcryptd_* crypt_convert* crypt_map crypt_endio dmcrypt_write"},
    {"drivers/net/virtio_net.c", "virtnet_*"},
    {"drivers/net/tun.c",
     "tun_get_user tun_put_user tun_do_read tun_net_* tun_chr_* tun_sendmsg tun_recvmsg"},
    {"drivers/net/veth.c", "veth_*"},
    {"drivers/virtio/virtio_ring.c", "virtqueue_* vring_* detach_buf_*"},
    {"drivers/virtio/virtio_pci_common.c", "vp_notify vp_interrupt vp_vring_interrupt"},
    {"net/netfilter/nf_conntrack_core.c",
     "nf_conntrack_in nf_conntrack_confirm nf_conntrack_find_get nf_conntrack_alloc "
     "nf_conntrack_tcp_packet nf_conntrack_udp_packet nf_ct_get_tuple hash_conntrack_raw"},
    {"net/netfilter/nf_tables_core.c", "nft_do_chain nf_tables_*"},
    {"net/ipv4/netfilter/ip_tables.c", "ipt_do_table"},
    {"net/ipv6/netfilter/ip6_tables.c", "ip6t_do_table"},
    {"mm/maccess.c", "copy_from_kernel_nofault copy_from_user_nofault"},
    {"arch/mm/maccess.c", "copy_from_kernel_nofault_allowed"},
    {"arch/kernel/paravirt.c",
     "native_set_p* native_load_* native_read_* native_write_msr* ptep_modify_prot_*"},
    {"arch/kernel/sys_x86_64.c", "sys_mmap arch_get_unmapped_area*"},
    {"arch/kernel/signal.c",
     "arch_do_signal_or_restart x64_setup_rt_frame get_sigframe restore_sigcontext "
     "sys_rt_sigreturn"},
    {"kernel/bpf/bpf_lsm.c", "bpf_lsm_*"},
    {"kernel/bpf/ringbuf.c", "ringbuf_map_* bpf_ringbuf_*"},
    {"kernel/bpf/bpf_local_storage.c", "bpf_selem_* bpf_local_storage_*"},
    {"kernel/bpf/arraymap.c",
     "array_map_* percpu_array_map_* fd_array_map_* perf_event_fd_array_*"},
    {"kernel/bpf/lpm_trie.c", "trie_lookup_elem longest_prefix_match"},
    {"kernel/bpf/percpu_freelist.c", "pcpu_freelist_*"},
    {"kernel/acct.c",
     "acct_collect acct_process acct_update_integrals acct_account_cputime taskstats_exit"},
    {"kernel/user.c",
     "free_uid map_id_* from_kuid* from_kgid* make_kuid make_kgid get_ucounts put_ucounts "
     "inc_rlimit_* dec_rlimit_* in_group_p"},
    {"fs/coredump.c", "dump_skip* dump_emit dump_align dump_user_range do_coredump"},
    {"fs/userfaultfd.c", "userfaultfd_* handle_userfault"},
    {"mm/dmapool.c", "dma_pool_*"},
    {"arch/net/", "do_jit bpf_int_jit_compile"},
    {"kernel/bpf/core.c", "bpf_prog_alloc* bpf_prog_pack_* bpf_jit_binary_*"},
    {"kernel/ptrace.c", "ptrace_may_access"},
});

constexpr auto kOwnersInAnyFile = std::to_array<PatternTable::Row>({
    {"shared",
     "x86_indirect_* x86_return_thunk its_return_thunk srso_* retbleed_* zen_untrain_ret SCT__* "
     "raw_callee_save_* memcg_slab_* preempt_schedule_thunk preempt_schedule_notrace_thunk "
     // These pick a NUMA node on the way to the page allocator, which would otherwise pass its cost
     // to them.
     "alloc_pages alloc_pages_noprof alloc_pages_mpol* alloc_pages_current alloc_pages_vma "
     "alloc_pages_bulk* alloc_frozen_pages* folio_alloc folio_alloc_noprof folio_alloc_mpol* "
     "vma_alloc_folio* policy_node policy_nodemask get_task_policy"},
    {"tracing",
     "traceiter_* probestub_* perf_trace_* trace_event_raw_event_* trace_raw_output_* bpf_trace_*"},
});

// "__x64_sys_read" and "__do_sys_read" are "sys_read", and "__kmalloc.cold" is "kmalloc".
std::string_view bare_name(std::string_view function) {
  std::string_view name = portable_name(function);
  if (name.starts_with("__do_sys_") || name.starts_with("__se_sys_")) return name.substr(5);
  // The copy that arm64 keeps for early boot may be the one that names an address.
  if (name.starts_with("__pi_")) name.remove_prefix(4);
  name.remove_prefix(std::min(name.find_first_not_of('_'), name.size()));
  return name;
}

}  // namespace

std::string_view usual_source_of(std::string_view function) {
  static const PatternTable table(kUsualSources);
  return table.find(bare_name(function));
}

Owner owner_in_any_file(std::string_view function) {
  static const PatternTable table(kOwnersInAnyFile);
  return parse_owner(table.find(bare_name(function)));
}

}  // namespace kheat
