#include "daemon/base/mapped_bytes.h"

#include <sys/mman.h>

#include <cerrno>

#include "common/error.h"

namespace kheat {

MappedBytes::MappedBytes(int fd) {
  const off_t size = ::lseek(fd, 0, SEEK_END);  // the sandbox allows no stat
  if (size < 0) throw Error("cannot map a file", errno_text(errno));
  size_ = static_cast<std::size_t>(size);
  if (size_ == 0) return;
  memory_ = ::mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, fd, 0);
  if (memory_ == MAP_FAILED) throw Error("cannot map a file", errno_text(errno));
}

MappedBytes::~MappedBytes() {
  if (size_ > 0) ::munmap(memory_, size_);
}

void MappedBytes::release() const { ::madvise(memory_, size_, MADV_DONTNEED); }

UniqueFd memory_file() {
  UniqueFd file(::memfd_create("kheat", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file) throw Error("cannot make a file in memory", errno_text(errno));
  return file;
}

std::string read_whole(int fd, std::size_t limit) {
  const off_t size = ::lseek(fd, 0, SEEK_END);
  if (size < 0 || static_cast<std::size_t>(size) > limit) return {};
  std::string bytes(static_cast<std::size_t>(size), '\0');
  if (::pread(fd, bytes.data(), bytes.size(), 0) != size) return {};
  return bytes;
}

void write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(::write(fd, bytes.data(), bytes.size()));
    if (written < 0) throw Error("cannot write a file", errno_text(errno));
    bytes.remove_prefix(static_cast<std::size_t>(written));
  }
}

}  // namespace kheat
