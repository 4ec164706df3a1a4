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
//
// The two share a socket pair, so the kernel tells the daemon when kheat has gone. The only thing
// on disk is the state directory, which the daemon itself makes and removes.
class PrivateDaemon {
 public:
  // With `history`, it has a state directory for as long as it runs.
  PrivateDaemon(const std::vector<std::string>& options, bool history);
  ~PrivateDaemon();
  PrivateDaemon(const PrivateDaemon&) = delete;
  PrivateDaemon& operator=(const PrivateDaemon&) = delete;

  // Waits until it is sampling, or has read its recordings. Throws the daemon's own error if it
  // fails. There is only one connection, and the daemon stops when that closes.
  std::unique_ptr<Connection> connect(Nanos patience);

  // For when the connection is lost: throws what the daemon said as it ended.
  [[noreturn]] void throw_last_words();

 private:
  std::string unread_log();
  void pass_on_warnings();

  std::string state_directory_;  // empty without history
  UniqueFd socket_;
  UniqueFd log_;
  off_t log_read_ = 0;
  std::optional<Child> process_;
};

}  // namespace kheat
