#pragma once

#include <cstdint>

#include "bpf/unwind/user_stack.h"
#include "daemon/kernel/sampling/raw_samples.h"
#include "daemon/symbols/user/address_space.h"
#include "daemon/symbols/user/mapped_files.h"

namespace kheat::user {

// Tells when the mappings that the daemon knows for a stack's frames differ from those that the
// walker found, as after an mremap. It computes the checksums of bpf/unwind/user_stack.h again.
class MappingCheck {
 public:
  // For each frame whose mapping is known, or for several in one mapping.
  void add(const CodeMapping& mapping, std::uint32_t frames = 1) {
    if (!mapping.file) return;
    mapping_checksum_ += frames * (static_cast<std::uint32_t>(mapping.bias) + 1);
    inode_checksum_ += static_cast<std::uint16_t>(frames * mapping.file->id.inode);
    has_true_inodes_ &= mapping.file->has_true_inode;
  }

  bool contradicts(const RawStack& stack) const {
    if (stack.mapping_checksum == 0) return false;
    // The checksums cannot be compared if the walker counted more frames. It also counts those in
    // shared anonymous memory, and in files that the daemon does not know.
    if ((stack.mapping_checksum & MAPPING_CHECKSUM_COUNT) >
        (mapping_checksum_ & MAPPING_CHECKSUM_COUNT)) {
      return false;
    }
    return stack.mapping_checksum != mapping_checksum_ ||
           (has_true_inodes_ && stack.inode_checksum != inode_checksum_);
  }

 private:
  std::uint32_t mapping_checksum_ = MAPPING_CHECKSUM_VALID;
  std::uint16_t inode_checksum_ = 0;
  bool has_true_inodes_ = true;
};

}  // namespace kheat::user
