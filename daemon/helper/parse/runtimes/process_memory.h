#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <type_traits>

#include "common/error.h"

namespace kheat::user {

// The memory is not there, or does not hold what it should.
class BadMemory : public Error {
 public:
  using Error::Error;
};

inline void expect_in_memory(bool holds, const char* what) {
  if (!holds) throw BadMemory(what);
}

// A running process's memory, through a read-only descriptor of /proc/PID/mem. The process goes on
// changing it, so nothing is cached, and each read is a system call. Methods throw BadMemory.
class ProcessMemory {
 public:
  static constexpr std::size_t kLargestRead = 16U << 20U;

  explicit ProcessMemory(int fd) : fd_(fd) {}

  std::string bytes(std::uint64_t address, std::uint64_t size) const;
  // Up to the first NUL, which must come within `most` bytes.
  std::string text(std::uint64_t address, std::size_t most) const;

  template <typename Value>
  Value read(std::uint64_t address) const {
    static_assert(std::is_trivially_copyable_v<Value>);
    Value value{};
    copy(address, &value, sizeof value);
    return value;
  }
  std::uint64_t word(std::uint64_t address) const { return read<std::uint64_t>(address); }

 private:
  void copy(std::uint64_t address, void* into, std::size_t size) const;

  int fd_;
};

}  // namespace kheat::user
