#include "daemon/model/wait_causes.h"

#include <algorithm>
#include <array>

#include "daemon/model/frame_roles.h"

namespace kheat {
namespace {

constexpr auto kShown = WaitRule::Idle::never;
constexpr auto kIdle = WaitRule::Idle::always;
constexpr auto kIdleInKthreads = WaitRule::Idle::in_kernel_threads;

// Locks come first: a thread that waits for a lock waits for its holder, whatever the thread was
// doing. Next is what a program asked for, and last the machinery that many requests share.
constexpr auto kWaitRules = std::to_array<WaitRule>({
    // PREEMPT_RT sleeps on these, also on the way into any of the waits below.
    {"kernel spinlock", kShown, "rt_spin_lock* rt_read_lock rt_write_lock schedule_rtlock"},
    {"stopped", kShown, "do_signal_stop ptrace_stop do_jobctl_trap"},
    {"frozen", kShown, "__refrigerator do_freezer_trap"},
    {kFutexCause, kShown, "futex_wait* __futex_wait futex_do_wait futex_lock_pi do_futex"},
    {"kernel mutex", kShown,
     "mutex_lock* __mutex_lock* ww_mutex_lock* __ww_mutex_lock* rt_mutex_lock* rt_mutex_slowlock* "
     "__rt_mutex_slowlock* rt_mutex_schedule"},
    {"kernel rw-semaphore", kShown,
     "down_read* down_write* rwsem_down_* percpu_rwsem_wait __percpu_down_read percpu_down_write"},
    {"kernel semaphore", kShown,
     "down down_interruptible down_killable down_timeout __down __down_common"},
    {"memory reclaim", kShown,
     "try_to_free_pages try_to_free_mem_cgroup_pages throttle_direct_reclaim try_to_compact_pages "
     "mem_cgroup_handle_over_high __mem_cgroup_handle_over_high"},
    {"fsync", kShown,
     "do_fsync vfs_fsync* sys_fsync sys_fdatasync ksys_sync sync_filesystem "
     "sync_file_range __do_sys_msync ext4_sync_file xfs_file_fsync btrfs_sync_file blkdev_fsync"},
    {"swap", kShown, "do_swap_page shmem_swapin_folio"},
    {"write throttling", kShown, "balance_dirty_pages*"},
    {"page fault", kShown, "handle_mm_fault do_user_addr_fault page_fault_entry"},
    {"journal", kShown,
     "start_this_handle wait_transaction_locked jbd2_log_wait_commit do_get_write_access "
     "jbd2_journal_commit_transaction xlog_grant_head_wait xlog_wait_on_iclog xfs_log_force*"},
    {"file lock", kShown, "locks_lock_inode_wait do_lock_file_wait fcntl_setlk __do_sys_flock"},
    {"pipe", kShown,
     "pipe_read pipe_write anon_pipe_read anon_pipe_write fifo_pipe_read fifo_pipe_write "
     "pipe_wait* wait_for_partner ipipe_prep opipe_prep"},
    {"accept", kIdle, "inet_csk_accept unix_accept do_accept"},
    {"FUSE requests", kIdle, "fuse_dev_do_read"},
    {"FUSE", kShown, "request_wait_answer fuse_simple_request __fuse_simple_request"},
    {"network file system", kShown, "rpc_wait_bit_killable __rpc_execute nfs_wait* cifs_send_recv"},
    {"Unix socket", kShown, "unix_stream_* unix_dgram_* __unix_dgram_* unix_wait_for_peer"},
    {"network", kShown,
     "sk_wait_data sk_stream_wait_* __skb_wait_for_more_packets sock_alloc_send_pskb "
     "__inet_stream_connect __lock_sock tcp_recvmsg* tcp_sendmsg* sock_recvmsg sock_sendmsg"},
    {"disk read", kShown,
     "filemap_read filemap_get_pages page_cache_ra_* read_pages do_read_cache_folio __bread_gfp "
     "__bh_read blkdev_read_iter ext4_file_read_iter xfs_file_read_iter btrfs_file_read_iter "
     "ext4_read_bh* ext4_bread* __ext4_find_entry __ext4_get_inode_loc xfs_buf_read_map "
     "btrfs_read_extent_buffer zpl_iter_read"},
    {"disk write", kShown,
     "folio_wait_writeback* wait_on_page_writeback do_writepages blkdev_write_iter "
     "ext4_file_write_iter xfs_file_write_iter btrfs_do_write_iter generic_perform_write "
     "__sync_dirty_buffer zpl_iter_write"},
    {"asynchronous I/O", kIdle,
     "read_events do_io_getevents io_cqring_wait* __do_sys_io_uring_enter"},
    {"disk I/O", kShown,
     "io_schedule* blk_io_schedule submit_bio_wait blk_mq_get_tag rq_qos_wait __wait_on_buffer "
     "folio_wait_bit* __folio_lock* __iomap_dio_rw blk_execute_rq wait_for_completion_io*"},
    {"RCU grace period", kShown, "synchronize_rcu* __wait_rcu_gp synchronize_srcu* rcu_barrier"},
    {"work queue flush", kShown, "__flush_work flush_work __flush_workqueue"},
    {"System V IPC", kShown, "do_semtimedop __do_semtimedop do_msgrcv do_msgsnd"},
    {"kernel delay", kIdleInKthreads, "msleep msleep_interruptible usleep_range*"},
    {"sleep", kIdle, "do_nanosleep hrtimer_nanosleep* common_nsleep* alarm_timer_nsleep"},
    {"poll", kIdle,
     "ep_poll do_epoll_wait do_sys_poll do_poll do_select core_sys_select poll_schedule_timeout"},
    {"child process", kIdle, "do_wait kernel_wait4 kernel_waitid wait_for_vfork_done kernel_clone"},
    {"signal", kIdle, "sigsuspend do_sigtimedwait __do_sys_pause sys_pause signalfd_read*"},
    {"terminal", kIdle, "n_tty_read"},
    {"event", kIdle,
     "eventfd_read timerfd_read* inotify_read fanotify_read devkmsg_read do_syslog syslog_print"},
    {"guest halted", kIdle, "kvm_vcpu_block kvm_vcpu_halt"},
});

constexpr std::string_view kWaitingFunctions =
    "schedule schedule_* __schedule preempt_schedule* __cond_resched wait_for_completion* "
    "__wait_for_common wait_woken bit_wait* __wait_on_bit* out_of_line_wait_on_bit* io_schedule* "
    "mutex_lock* __mutex_lock* down down_* rwsem_down_* rt_mutex_* __rt_mutex_* rtlock_* "
    "rt_spin_lock* rt_read_lock rt_write_lock rwbase_* [waiting* [throttled*";

}  // namespace

std::span<const WaitRule> wait_rules() { return kWaitRules; }

std::size_t first_wait_rule(std::string_view function) {
  std::size_t index = 0;
  while (index < kWaitRules.size() && !is_one_of(kWaitRules[index].functions, function)) ++index;
  return index;
}

StackId blocking_node(const Catalog& catalog, StackId stack) {
  // What is inlined into the scheduler or a lock is part of it.
  StackId innermost = kNone;
  for (StackId at = stack; at != kNone; at = catalog.stacks[at].caller) {
    const Function& function = catalog.functions[catalog.function_of(at)];
    if (!catalog.images[function.image].kernel) break;
    if (is_one_of(kWaitingFunctions, function.name)) {
      innermost = kNone;
      continue;
    }
    if (innermost == kNone) innermost = at;
    if (!function.inlined) return innermost;
  }
  return kNone;
}

}  // namespace kheat
