#include "daemon/process/descriptors.h"

#include <unistd.h>

namespace kheat {

bool close_all_but(std::span<const int> kept) {
  int from = STDERR_FILENO + 1;
  for (const int fd : kept) {
    if (fd < from) continue;
    if (fd > from && ::close_range(from, fd - 1, 0) != 0) return false;
    from = fd + 1;
  }
  return ::close_range(from, ~0U, 0) == 0;
}

}  // namespace kheat
