#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/time.h"
#include "daemon/kernel/bpf/kernel_memory.h"

namespace kheat {

// A module's code and its symbol table, as the kernel holds them.
struct ModuleCode {
  std::uint64_t handle = 0;  // the address of its struct module
  std::string name;
  std::uint64_t text = 0;
  std::uint64_t init_text = 0;
  std::uint32_t text_size = 0;
  std::uint32_t init_text_size = 0;  // 0 if it has none that can still run

  // ELF symbols with final addresses, then their names, then a type letter for each. Empty if it
  // was not copied.
  std::string table;
  std::size_t symbol_count = 0;
  std::size_t names_offset = 0;
};

struct ModuleEvent {
  enum class Kind {
    loaded,     // its init function is about to run
    init_done,  // in the thread `tid`; says nothing else
    freed,
  };

  Kind kind = Kind::loaded;
  MonoTime time{};
  std::uint32_t pid = 0;
  std::uint32_t tid = 0;
  std::string loader;
  ModuleCode code;
};

// The BPF programs on the module tracepoints. Collector thread only.
class ModuleWatch {
 public:
  // `control_map` is the sampler's. Throws Error.
  explicit ModuleWatch(int control_map);
  ~ModuleWatch();

  // Readable when there are events.
  int fd() const;
  // In the order in which they happened.
  std::vector<ModuleEvent> drain();
  // How many events have found the ring full or were skipped by the kernel, since the start.
  // Three system calls.
  std::uint64_t events_lost() const;

  // Reads the module that is at `handle` now. Nothing if that is not `name`, or if it changes
  // during the read.
  std::optional<ModuleCode> read(std::uint64_t handle, const std::string& name,
                                 const KernelMemory& memory) const;

 private:
  struct Loaded;
  std::unique_ptr<Loaded> loaded_;
};

}  // namespace kheat
