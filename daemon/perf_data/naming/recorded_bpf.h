#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "daemon/perf_data/format/layout.h"
#include "daemon/symbols/kernel/kernel_code_map.h"

namespace kheat::perf {

// The BPF programs and trampolines of a recording, by its KSYMBOL and BPF_EVENT records.
class RecordedBpf {
 public:
  // From Linux 6.8, a trampoline shares its page with other code.
  explicit RecordedBpf(bool packs_trampolines) : packs_trampolines_(packs_trampolines) {}

  // In order of time. `loader` is the thread that caused the record.
  void take_symbol(const Record& record, std::uint32_t loader);
  void take_program(const Record& record, std::uint32_t loader);

  // The result lasts until catalog_done(), whatever happens to the code.
  const CodeRegion* find(std::uint64_t address, SampleSpan span) const;
  void catalog_done() { found_.clear(); }

 private:
  struct Function {
    std::uint64_t address = 0;
    std::uint32_t size = 0;
    std::string tag;
    std::string name;
  };

  void add_program(const std::vector<Function>& functions, MonoTime time);

  bool packs_trampolines_;
  KernelCodeMap map_;
  std::map<std::uint32_t, std::vector<Function>> loading_;  // by loader
  // Naming remembers regions by their place in memory, so it gets copies that stay where they are.
  mutable std::map<std::pair<const KernelUnit*, std::uint64_t>, CodeRegion> found_;
};

}  // namespace kheat::perf
