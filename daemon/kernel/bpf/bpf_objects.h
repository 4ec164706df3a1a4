#pragma once

#include <bpf/bpf.h>
#include <bpf/btf.h>

#include <cstdint>
#include <memory>
#include <string>

// Asking the kernel about loaded BPF programs, links and types.
namespace kheat {

// Fills a bpf_prog_info or its like, which also says what arrays are wanted. False if `fd` is not
// open, as when the object has gone.
template <typename Info>
bool read_object_info(int fd, Info& info) {
  std::uint32_t size = sizeof(info);
  return fd >= 0 && bpf_obj_get_info_by_fd(fd, &info, &size) == 0;
}

// Null where they could not be loaded.
using BpfTypes = std::shared_ptr<btf>;

inline BpfTypes owned_types(btf* types) { return {types, btf__free}; }

// These are empty if there is no such text or type.
inline std::string text_at(const BpfTypes& types, std::uint32_t offset) {
  const char* text = types ? btf__str_by_offset(types.get(), offset) : nullptr;
  return text != nullptr ? text : "";
}

inline std::string name_of_function(const BpfTypes& types, std::uint32_t id) {
  const btf_type* type = types ? btf__type_by_id(types.get(), id) : nullptr;
  return type != nullptr && btf_is_func(type) ? text_at(types, type->name_off) : "";
}

}  // namespace kheat
