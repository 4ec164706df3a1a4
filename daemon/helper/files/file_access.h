#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/unique_fd.h"
#include "daemon/model/listing.h"

namespace kheat::code {

// Opens only what a caller could open too. The helper may read anything and need not be able to
// change its user, so this goes by owners and modes. Where an ACL could decide, it refuses.
class FileAccess {
 public:
  explicit FileAccess(const Caller& caller);

  // Whether the caller may look at a process's root and executable.
  bool may_inspect(std::uint32_t pid) const;

  // A regular file, without leaving `root`. None, with errno set, if it is absent or refused.
  UniqueFd open(int root, const std::string& path) const;
  // The same for an O_PATH descriptor that the caller could have got hold of.
  UniqueFd open(int path_fd) const;

 private:
  bool permits(int path_fd, unsigned others_bit) const;
  bool can_reach(int root, int path_fd) const;

  std::uint32_t uid_;
  std::vector<std::uint32_t> groups_;
  bool unchecked_;  // the caller is root, or the daemon's own user
};

}  // namespace kheat::code
