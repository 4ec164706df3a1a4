#include "daemon/helper/parse/runtimes/process_memory.h"

#include <unistd.h>

namespace kheat::user {

void ProcessMemory::copy(std::uint64_t address, void* into, std::size_t size) const {
  expect_in_memory(
      ::pread(fd_, into, size, static_cast<off_t>(address)) == static_cast<ssize_t>(size),
      "an address is not mapped");
}

std::string ProcessMemory::bytes(std::uint64_t address, std::uint64_t size) const {
  expect_in_memory(size <= kLargestRead, "an object is too large");
  std::string bytes(size, '\0');
  copy(address, bytes.data(), bytes.size());
  return bytes;
}

std::string ProcessMemory::text(std::uint64_t address, std::size_t most) const {
  // The read stops short at a page that is not mapped.
  std::string text(most, '\0');
  const ssize_t size = ::pread(fd_, text.data(), most, static_cast<off_t>(address));
  const std::size_t end = text.find('\0');
  expect_in_memory(size > 0 && end < static_cast<std::size_t>(size), "a text has no end");
  text.resize(end);
  return text;
}

}  // namespace kheat::user
