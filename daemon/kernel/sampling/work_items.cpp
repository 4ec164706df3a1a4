#include "daemon/kernel/sampling/work_items.h"

#include <bpf/btf.h>

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "bpf/sampler/sampler.h"
#include "daemon/base/files.h"
#include "daemon/kernel/privileges.h"

namespace kheat {
namespace {

// The types of the core kernel and of one module, which may also be built in.
class ModuleTypes {
 public:
  explicit ModuleTypes(const std::string& module) : core_(btf__parse_raw(kKernelBtfPath)) {
    const std::string path = "/sys/kernel/btf/" + module;
    if (core_ && path_exists(path)) own_.reset(btf__parse_raw_split(path.c_str(), core_.get()));
  }

  // In bytes.
  std::optional<int> offset_of(const char* structure, std::string_view member) const {
    const btf* types = own_ ? own_.get() : core_.get();
    const int id = types != nullptr ? btf__find_by_name_kind(types, structure, BTF_KIND_STRUCT) : 0;
    if (id <= 0) return std::nullopt;
    const btf_type* type = btf__type_by_id(types, id);
    for (unsigned i = 0; i < btf_vlen(type); ++i) {
      if (btf__name_by_offset(types, btf_members(type)[i].name_off) != member) continue;
      return static_cast<int>(btf_member_bit_offset(type, i) / 8);
    }
    return std::nullopt;
  }

 private:
  struct Free {
    void operator()(btf* types) const { btf__free(types); }
  };
  std::unique_ptr<btf, Free> core_, own_;
};

void learn_crypt(work_layouts& layouts) {
  const ModuleTypes types("dm_crypt");
  const auto work = types.offset_of("dm_crypt_io", "work");
  const auto bio = types.offset_of("dm_crypt_io", "base_bio");
  if (work && bio) std::atomic_ref(layouts.crypt_bio).store(*bio - *work);
}

void learn_btrfs(work_layouts& layouts) {
  const ModuleTypes types("btrfs");
  const auto outer = types.offset_of("async_chunk", "work");
  const auto state = types.offset_of("async_chunk", "blkcg_css");
  const auto work = types.offset_of("btrfs_work", "normal_work");
  const auto flags = types.offset_of("btrfs_work", "flags");
  if (!outer || !state || !work || !flags) return;
  std::atomic_ref(layouts.btrfs_flags).store(*flags - *work);
  std::atomic_ref(layouts.btrfs_state).store(*state - *outer - *work);
}

}  // namespace

void WorkItems::learn(std::string_view queue, work_layouts& layouts) {
  if (queue.starts_with("kcryptd") && !std::exchange(tried_crypt_, true)) learn_crypt(layouts);
  if (queue == "btrfs-delalloc" && !std::exchange(tried_btrfs_, true)) learn_btrfs(layouts);
}

}  // namespace kheat
