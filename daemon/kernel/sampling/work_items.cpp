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

using Types = std::unique_ptr<btf, decltype(&btf__free)>;

Types core_types() { return {btf__parse_raw(kKernelBtfPath), btf__free}; }

// The types of one module, which may also be built in.
class ModuleTypes {
 public:
  ModuleTypes(const Types& core, const std::string& module) : core_(core.get()) {
    const std::string path = "/sys/kernel/btf/" + module;
    if (core && path_exists(path)) own_.reset(btf__parse_raw_split(path.c_str(), core.get()));
  }

  // In bytes.
  std::optional<int> offset_of(const char* structure, std::string_view member) const {
    const btf* types = own_ ? own_.get() : core_;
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
  const btf* core_;
  Types own_{nullptr, btf__free};
};

void learn_crypt(work_layouts& layouts) {
  const Types core = core_types();
  const ModuleTypes types(core, "dm_crypt");
  const auto work = types.offset_of("dm_crypt_io", "work");
  const auto bio = types.offset_of("dm_crypt_io", "base_bio");
  const ModuleTypes mapper(core, "dm_mod");
  const auto copy = mapper.offset_of("dm_target_io", "clone");
  const auto request = mapper.offset_of("dm_target_io", "io");
  const auto original = mapper.offset_of("dm_io", "orig_bio");
  if (!work || !bio || !copy || !request || !original) return;
  std::atomic_ref(layouts.dm_io).store(*request - *copy);
  std::atomic_ref(layouts.dm_bio).store(*original);
  std::atomic_ref(layouts.crypt_bio).store(*bio - *work);
}

void learn_btrfs(work_layouts& layouts) {
  const Types core = core_types();
  const ModuleTypes types(core, "btrfs");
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
