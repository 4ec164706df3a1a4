#pragma once

#include <cstdint>
#include <string>
#include <variant>

#include "common/time.h"

// What the kernel's side-band records say about processes.
namespace kheat {

// An executable mapping, from mmap or mprotect. It replaces whatever it overlaps.
struct Mapped {
  std::uint64_t start = 0;
  std::uint64_t size = 0;
  std::uint64_t file_offset = 0;
  std::uint32_t device_major = 0;
  std::uint32_t device_minor = 0;
  std::uint64_t inode = 0;
  std::uint64_t inode_generation = 0;
  std::string path;  // as the process sees it; also "//anon", "[vdso]", "//toolong"
};

// A new process (pid differs from parent_pid) or thread.
struct Forked {
  std::uint32_t parent_pid = 0;
};

// The new address space is in place; its Mapped events follow.
struct Execed {
  std::string name;
};

// One thread ends. Samples of it can still follow.
struct Exited {};

struct ProcessEvent {
  MonoTime time{};
  std::uint32_t pid = 0;
  std::uint32_t tid = 0;
  std::variant<Mapped, Forked, Execed, Exited> what;
};

}  // namespace kheat
