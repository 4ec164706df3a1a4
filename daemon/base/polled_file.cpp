#include "daemon/base/polled_file.h"

#include <fcntl.h>
#include <unistd.h>

namespace kheat {

std::string_view PolledFile::read() {
  size_ = 0;
  if (!file_) file_ = UniqueFd(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY));
  while (file_) {
    const ssize_t size = ::pread(file_.get(), buffer_.data(), buffer_.size(), 0);
    if (size < 0) {
      file_.reset();
    } else if (static_cast<std::size_t>(size) < buffer_.size()) {
      size_ = static_cast<std::size_t>(size);
      break;
    } else {
      buffer_.resize(4 * buffer_.size());
    }
  }
  return last();
}

}  // namespace kheat
