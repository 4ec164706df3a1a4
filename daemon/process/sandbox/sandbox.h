#pragma once

#include <functional>
#include <string>
#include <vector>

#include "common/error.h"
#include "common/time.h"
#include "common/unique_fd.h"

namespace kheat {

struct SandboxLimits {
  Nanos time = 20 * kSecond;
  std::uint64_t memory = 1U << 30U;
  std::uint64_t output = 256U << 20U;
  // Leaves system calls unfiltered, for work that needs the network and parses no user's file.
  bool may_connect = false;
};

// The work met one of those.
class OverLimit : public Error {
 public:
  using Error::Error;
};

// The work was not begun, because its process is root and cannot become `nobody`.
class StillRoot : public Error {
 public:
  using Error::Error;
};

// Runs `work` in a new process that has no capabilities, is `nobody` if it was root, holds only the
// descriptors in `inputs`, and can do little but read them and write to its argument. Returns that
// output, sealed, once the process has ended. Throws Error if it threw, crashed or met a limit.
// Only for processes with one thread.
UniqueFd run_in_sandbox(const std::vector<int>& inputs, const std::function<void(int)>& work,
                        const SandboxLimits& limits = {});

// Ends this process with SIGALRM after a time, and with SIGKILL when its parent ends.
void limit_lifetime(Nanos time);

// Why a process ended, as what became of the file that it was reading.
std::string describe_end(int wait_status);

}  // namespace kheat
