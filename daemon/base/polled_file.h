#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "common/unique_fd.h"

namespace kheat {

// A file of /proc or /sys that is read every window. It stays open, so a reading is one system
// call, and works when descriptors have run out. Only for files that the kernel writes in one
// piece. One thread at a time.
class PolledFile {
 public:
  explicit PolledFile(std::string path) : path_(std::move(path)) {}

  // What it holds now, until the next call. Empty if it cannot be read.
  std::string_view read();
  // The same as the last read() gave.
  std::string_view last() const { return {buffer_.data(), size_}; }

 private:
  std::string path_;
  UniqueFd file_;
  std::string buffer_ = std::string(64, '\0');
  std::size_t size_ = 0;
};

}  // namespace kheat
