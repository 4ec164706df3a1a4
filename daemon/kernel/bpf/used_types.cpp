#include "daemon/kernel/bpf/used_types.h"

#include <bpf/btf.h>

#include <cerrno>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "common/error.h"
#include "daemon/base/mapped_bytes.h"
#include "daemon/kernel/privileges.h"

namespace kheat {
namespace {

using UniqueTypes = std::unique_ptr<btf, decltype(&btf__free)>;

// The name by which libbpf matches a type: "task_struct" for "task_struct___rt". Empty for a type
// that no relocation starts at.
std::string_view matching_name(const btf* types, std::uint32_t id) {
  const btf_type* type = btf__type_by_id(types, id);
  if (!btf_is_composite(type) && !btf_is_any_enum(type) && !btf_is_typedef(type)) return {};
  const std::string_view name = btf__name_by_offset(types, type->name_off);
  // libbpf cuts at the last such mark. Cutting at the first keeps every type that it could match.
  return name.substr(0, name.find("___", 1));
}

// Gives types new ids, in the order in which they are first asked for.
class Renumbering {
 public:
  std::uint32_t new_id(std::uint32_t old_id) {
    if (old_id == 0) return 0;
    const auto [entry, is_new] = new_ids_.try_emplace(old_id, count() + 1);
    if (is_new) old_ids_.push_back(old_id);
    return entry->second;
  }

  std::uint32_t old_id(std::uint32_t new_id) const { return old_ids_[new_id - 1]; }
  std::uint32_t count() const { return static_cast<std::uint32_t>(old_ids_.size()); }

 private:
  std::unordered_map<std::uint32_t, std::uint32_t> new_ids_;
  std::vector<std::uint32_t> old_ids_;
};

void renumber_parts(btf_type* type, Renumbering& ids) {
  if (btf_is_composite(type)) {
    for (int i = 0; i < btf_vlen(type); ++i) {
      btf_members(type)[i].type = ids.new_id(btf_members(type)[i].type);
    }
  } else if (btf_is_array(type)) {
    btf_array(type)->type = ids.new_id(btf_array(type)->type);
    btf_array(type)->index_type = ids.new_id(btf_array(type)->index_type);
  } else if (btf_is_mod(type) || btf_is_typedef(type)) {
    type->type = ids.new_id(type->type);
  } else if (btf_is_ptr(type)) {
    type->type = 0;
  } else if (btf_is_func_proto(type)) {
    type->type = 0;
    for (int i = 0; i < btf_vlen(type); ++i) btf_params(type)[i].type = 0;
  }
}

}  // namespace

btf* used_types(const btf* object, const btf* kernel) {
  std::unordered_set<std::string_view> names;
  for (std::uint32_t id = 1; id < btf__type_cnt(object); ++id) {
    names.insert(matching_name(object, id));
  }
  Renumbering ids;
  for (std::uint32_t id = 1, end = btf__type_cnt(kernel); id < end; ++id) {
    const std::string_view name = matching_name(kernel, id);
    if (!name.empty() && names.contains(name)) ids.new_id(id);
  }
  UniqueTypes used(btf__new_empty(), btf__free);
  for (std::uint32_t id = 1; used && id <= ids.count(); ++id) {
    if (btf__add_type(used.get(), kernel, btf__type_by_id(kernel, ids.old_id(id))) < 0) {
      return nullptr;
    }
    // libbpf has no other way to change the copy.
    renumber_parts(const_cast<btf_type*>(btf__type_by_id(used.get(), id)), ids);
  }
  return used.release();
}

void write_used_types(const btf* object, int file) {
  const UniqueTypes kernel(btf__parse_raw(kKernelBtfPath), btf__free);
  const UniqueTypes used(kernel ? used_types(object, kernel.get()) : nullptr, btf__free);
  std::uint32_t size = 0;
  const void* bytes = used ? btf__raw_data(used.get(), &size) : nullptr;
  if (bytes == nullptr) {
    throw Error(std::string("cannot read the kernel's types from ") + kKernelBtfPath,
                errno_text(errno));
  }
  write_all(file, {static_cast<const char*>(bytes), size});
}

}  // namespace kheat
