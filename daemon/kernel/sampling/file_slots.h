#pragma once

#include <cstdint>
#include <unordered_map>

#include "common/unique_fd.h"

namespace kheat {

// The walker's hash map from a file's key to its table's slot, kept no larger than its entries
// need. A change of size makes a new map and waits for a grace period. One thread at a time.
class FileSlots {
 public:
  // `holder` is the array of one map through which the walker finds this one.
  explicit FileSlots(int holder) : holder_(holder) {}

  // Both return 0, or a negative errno.
  int bind(std::uint64_t file_key, std::uint32_t slot);
  int unbind(std::uint64_t file_key);

  // How many entries the kernel holds memory for.
  std::uint32_t capacity() const { return capacity_; }

 private:
  int replace_map(std::uint32_t capacity);

  int holder_;
  UniqueFd map_;
  std::uint32_t capacity_ = 0;
  std::unordered_map<std::uint64_t, std::uint32_t> entries_;
};

}  // namespace kheat
