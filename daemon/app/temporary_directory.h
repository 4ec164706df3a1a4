#pragma once

#include <string>

namespace kheat {

// A new, private directory, which is removed with all that is in it.
class TemporaryDirectory {
 public:
  // Throws Error if it cannot be made, or exists.
  explicit TemporaryDirectory(std::string path);
  ~TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;

 private:
  std::string path_;
};

}  // namespace kheat
