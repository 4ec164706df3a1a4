#pragma once

#include <cstdint>

#include "bpf/user_stack.h"
#include "daemon/kernel/sampling/raw_samples.h"
#include "daemon/symbols/user/address_space.h"
#include "daemon/symbols/user/mapped_files.h"

namespace kheat::user {

// Tells when the known mappings of one stack's frames are not those that the walker found, as
// after an mremap. It does the walker's sums again.
class MappingCheck {
 public:
  // Once for each frame whose mapping is known.
  void add(const CodeMapping& mapping) {
    if (!mapping.file) return;
    places_ += static_cast<std::uint32_t>(mapping.bias) + 1;
    inodes_ += static_cast<std::uint16_t>(mapping.file->id.inode);
    has_true_inodes_ &= mapping.file->has_true_inode;
  }

  bool contradicts(const RawStack& stack) const {
    if (stack.user_places == 0) return false;
    // The walker also counts shared anonymous memory, and files that are not known here.
    if ((stack.user_places & USER_PLACES_COUNT) > (places_ & USER_PLACES_COUNT)) return false;
    return stack.user_places != places_ || (has_true_inodes_ && stack.user_inodes != inodes_);
  }

 private:
  std::uint32_t places_ = USER_PLACES_TAKEN;
  std::uint16_t inodes_ = 0;
  bool has_true_inodes_ = true;
};

}  // namespace kheat::user
