#include "daemon/model/lock_functions.h"

#include <array>

#include "daemon/model/frame_roles.h"

namespace kheat {
namespace {

constexpr std::string_view kLockFunctions =
    "queued_spin_lock_slowpath native_queued_spin_lock_slowpath __pv_queued_spin_lock_slowpath "
    "resilient_queued_spin_lock_slowpath queued_read_lock_slowpath queued_write_lock_slowpath "
    "_raw_spin_lock* _raw_read_lock* _raw_write_lock* do_raw_spin_lock do_raw_read_lock "
    "do_raw_write_lock mutex_lock* __mutex_lock* _mutex_lock* ww_mutex_lock* __ww_mutex_lock* "
    "down down_interruptible down_killable down_timeout __down* ___down_common down_read* "
    "down_write* rwsem_down_* percpu_down_write __percpu_down_read percpu_rwsem_wait "
    "rt_mutex_lock* rt_mutex_slowlock* __rt_mutex_slowlock* __rt_mutex_lock* rtlock_* "
    "rt_spin_lock* "
    "rt_read_lock rt_write_lock* rwbase_* __rwbase_* lockref_get* lockref_put_or_lock "
    "_atomic_dec_and_lock* _atomic_dec_and_raw_lock* refcount_dec_and_lock* "
    "refcount_dec_and_mutex_lock atomic_dec_and_mutex_lock mmap_read_lock mmap_read_lock_killable "
    "mmap_write_lock mmap_write_lock_killable";

struct LockWrapper {
  std::string_view functions;
  std::string_view lock;
};

constexpr auto kLockWrappers = std::to_array<LockWrapper>({
    {"raw_spin_rq_lock* _raw_spin_rq_lock* __task_rq_lock ___task_rq_lock", "rq_lock"},
    {"folio_lruvec_lock*", "lru_lock"},
    {"futex_q_lock", "futex_hash_bucket"},
    {"__pte_offset_map_lock pte_offset_map_lock", "ptl"},
});

}  // namespace

LockTaker taker_of_lock(const Catalog& catalog, StackId stack) {
  std::string_view lock;
  for (StackId at = stack; at != kNone; at = catalog.stacks[at].caller) {
    const Function& function = catalog.functions[catalog.function_of(at)];
    if (function.name == kTruncatedName) break;
    if (catalog.images[function.image].kind != ImageKind::vmlinux) return {at, lock};
    bool is_lock_code = is_one_of(kLockFunctions, function.name);
    for (const LockWrapper& wrapper : kLockWrappers) {
      if (is_lock_code || !is_one_of(wrapper.functions, function.name)) continue;
      is_lock_code = true;
      lock = wrapper.lock;
    }
    if (!is_lock_code) return {at, lock};
  }
  return {stack, lock};
}

}  // namespace kheat
