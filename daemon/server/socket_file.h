#pragma once

#include <sys/stat.h>

#include <optional>
#include <string>

#include "common/unique_fd.h"

namespace kheat {

// Throws Error if a socket cannot be made there: a daemon answers on it, it is some other kind of
// file, or the path is too long.
void check_socket_is_free(const std::string& path);

// The name of a listening Unix socket, which it removes at the end. Mode 0660; root's belongs to
// the group kheat where that exists. It replaces a socket on which nobody listens, and never
// another. Keep the latest descriptor open while it lives: that reserves the file's inode number.
class SocketFile {
 public:
  explicit SocketFile(std::string path) : path_(std::move(path)) {}
  ~SocketFile();
  SocketFile(const SocketFile&) = delete;
  SocketFile& operator=(const SocketFile&) = delete;

  // Makes the file, and its folder if that is missing. The descriptor does not block. Throws Error.
  UniqueFd listen();

  // Whether the path still leads to this socket.
  bool is_there() const;

  // As listen(), but it replaces a dead socket only if the last call found that one too, and until
  // then returns no descriptor.
  UniqueFd listen_again();

  const std::string& path() const { return path_; }
  // Why the group kheat cannot use it, though that exists. Empty if it can.
  const std::string& group_failure() const { return group_failure_; }

 private:
  void prepare_folder();

  std::string path_;
  std::optional<struct stat> file_;
  std::optional<struct stat> folder_;       // as it first was
  std::optional<struct stat> dead_socket_;  // what was in the file's place at the last look
  std::string group_failure_;
};

}  // namespace kheat
