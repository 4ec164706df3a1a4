#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/time.h"
#include "common/unique_fd.h"

namespace kheat {

// A child process that exists, so that its pid can be handed to a daemon, before its program runs.
// Destroying it stops the process. One thread.
class Child {
 public:
  // `prepare` runs in the child just before its program, which is looked for in PATH.
  Child(std::vector<std::string> command, const std::function<void()>& prepare);
  ~Child();
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  pid_t pid() const { return pid_; }

  // Runs the program. Throws Error if that cannot be done.
  void release();
  bool released() const { return !gate_; }

  // How it ended, as a shell would say it. Nothing while it runs. Never waits.
  std::optional<int> status();

  // Sends SIGTERM, and SIGKILL once `patience` is over. Returns its status.
  int stop(Nanos patience);

 private:
  std::vector<std::string> command_;
  pid_t pid_ = -1;
  UniqueFd gate_;  // a byte lets the child go on; its errno comes back if the program cannot run
  std::optional<int> status_;
};

}  // namespace kheat
