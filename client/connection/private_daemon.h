#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/connection/child.h"
#include "client/connection/connection.h"
#include "common/unique_fd.h"

namespace kheat {

// A kheatd that serves one run of kheat and dies with it, however kheat ends. One thread.
class PrivateDaemon {
 public:
  // With `history`, it has a state directory for as long as it runs.
  PrivateDaemon(const std::vector<std::string>& options, bool history);
  ~PrivateDaemon();
  PrivateDaemon(const PrivateDaemon&) = delete;
  PrivateDaemon& operator=(const PrivateDaemon&) = delete;

  // Waits until it is sampling, or has read its recordings. Throws its own error if it fails.
  // There is only one connection: the socket is removed once that is made.
  std::unique_ptr<Connection> connect();

  // For when the connection is lost: throws what the daemon said as it ended.
  [[noreturn]] void throw_last_words();

 private:
  std::string unread_log();
  void pass_on_warnings();

  std::string directory_;
  bool history_;
  UniqueFd log_;
  off_t log_read_ = 0;
  std::optional<Child> process_;
};

}  // namespace kheat
