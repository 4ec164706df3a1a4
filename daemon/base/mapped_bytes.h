#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "common/unique_fd.h"

namespace kheat {

// A whole file, mapped read-only. Reading it raises SIGBUS if the file shrinks, so outside the
// sandbox this is only for files that kheat wrote.
class MappedBytes {
 public:
  // Throws Error.
  explicit MappedBytes(int fd);
  ~MappedBytes();
  MappedBytes(const MappedBytes&) = delete;
  MappedBytes& operator=(const MappedBytes&) = delete;

  std::string_view bytes() const { return {static_cast<const char*>(memory_), size_}; }

  // Gives up the resident pages. They come back when read.
  void release() const;

 private:
  void* memory_ = nullptr;
  std::size_t size_ = 0;
};

// An empty file in memory, which can be sealed. Throws Error.
UniqueFd memory_file();

// From its start. Empty if it cannot be read, or is larger than `limit`.
std::string read_whole(int fd, std::size_t limit);

// Throws Error.
void write_all(int fd, std::string_view bytes);

}  // namespace kheat
