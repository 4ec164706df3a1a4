#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

namespace kheat {

// Reads kernel memory through a BPF program, so it needs no /proc/kcore. One thread at a time.
// One system call per 32 KiB.
class KernelMemory {
 public:
  // Where the program cannot be loaded, as in lockdown, every read gives nothing.
  KernelMemory();
  ~KernelMemory();

  // Nothing if the memory cannot be read. The caller must check afterwards that the code at this
  // address was not unloaded meanwhile.
  std::optional<std::string> read(std::uint64_t address, std::size_t size) const;

 private:
  struct Reader;
  std::unique_ptr<Reader> reader_;
};

}  // namespace kheat
