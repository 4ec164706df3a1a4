#pragma once

#include <sys/types.h>

#include <string>

#include "common/unique_fd.h"

namespace kheat {

// Throws Error if a socket cannot be made there: a daemon answers on it, it is some other kind of
// file, or the path is too long.
void check_socket_is_free(const std::string& path);

// A listening Unix socket and its name, which it removes at the end. Mode 0660; root's belongs to
// the group kheat where that exists. It replaces a socket on which nobody listens.
class SocketFile {
 public:
  explicit SocketFile(std::string path);
  ~SocketFile();
  SocketFile(const SocketFile&) = delete;
  SocketFile& operator=(const SocketFile&) = delete;

  // Hands over the descriptor, which does not block.
  int release() { return socket_.release(); }

 private:
  std::string path_;
  UniqueFd socket_;
  ino_t inode_ = 0;
};

}  // namespace kheat
