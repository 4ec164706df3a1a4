#pragma once

#include <sys/stat.h>

#include <optional>
#include <string>

#include "common/unique_fd.h"

namespace kheat {

// Throws Error if a socket cannot be made at `path`: a daemon answers there, another kind of file
// is there, or the path is too long.
void check_socket_is_free(const std::string& path);

// Owns the file of a listening Unix socket, and removes it when destroyed. The file has mode 0660;
// when made by root, it belongs to the group kheat if that group exists. A stale socket, on which
// nobody listens, is replaced; no other file is. Keep the latest descriptor open for this object's
// life, so that the file's inode number, which identifies it, is not reused.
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

  // As listen(), but replaces a stale socket only if the previous call found the same one. Until
  // then it returns no descriptor.
  UniqueFd listen_again();

  const std::string& path() const { return path_; }
  // Why the file could not be given to the group kheat. Empty if it was, or if there was no need.
  const std::string& group_failure() const { return group_failure_; }

 private:
  void prepare_folder();

  std::string path_;
  std::optional<struct stat> file_;
  std::optional<struct stat> folder_;       // as the first listen() found or made it
  std::optional<struct stat> dead_socket_;  // the stale socket that listen_again() last saw
  std::string group_failure_;
};

}  // namespace kheat
