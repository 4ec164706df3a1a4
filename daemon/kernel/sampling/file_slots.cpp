#include "daemon/kernel/sampling/file_slots.h"

#include <bpf/bpf.h>

#include <algorithm>
#include <cerrno>
#include <utility>

namespace kheat {
namespace {

constexpr std::uint32_t kFewestFileSlots = 256;

}  // namespace

int FileSlots::replace_map(std::uint32_t capacity) {
  UniqueFd map(bpf_map_create(BPF_MAP_TYPE_HASH, "kheat_files", sizeof(std::uint64_t),
                              sizeof(std::uint32_t), capacity, nullptr));
  if (!map) return -errno;
  const int fd = map.get();
  for (const auto& entry : entries_) {
    if (const int failure = bpf_map_update_elem(fd, &entry.first, &entry.second, BPF_ANY)) {
      return failure;
    }
  }
  const std::uint32_t only = 0;
  if (const int failure = bpf_map_update_elem(holder_, &only, &fd, BPF_ANY)) return failure;
  map_ = std::move(map);
  capacity_ = capacity;
  return 0;
}

int FileSlots::bind(std::uint64_t file_key, std::uint32_t slot) {
  entries_[file_key] = slot;
  if (entries_.size() > capacity_) return replace_map(std::max(2 * capacity_, kFewestFileSlots));
  return bpf_map_update_elem(map_.get(), &file_key, &slot, BPF_ANY);
}

int FileSlots::unbind(std::uint64_t file_key) {
  entries_.erase(file_key);
  // The key is absent only if binding it failed.
  bpf_map_delete_elem(map_.get(), &file_key);
  const bool is_sparse = capacity_ > kFewestFileSlots && entries_.size() < capacity_ / 4;
  return is_sparse ? replace_map(capacity_ / 2) : 0;
}

}  // namespace kheat
