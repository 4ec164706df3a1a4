#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/symbols/kernel/kernel_code_map.h"

namespace kheat {

struct ListedSymbol {
  std::uint64_t address = 0;
  std::string name;
  bool weak = false;
};

// Where the linker has put the parts of the core kernel, by its labels. 0 where there is no label.
struct CoreLayout {
  struct Section {  // by offsets from text_start
    std::uint32_t start = 0;
    std::uint32_t end = 0;

    bool holds(std::uint32_t offset) const { return start <= offset && offset < end; }
  };

  std::uint64_t text_start = 0;
  std::uint64_t text_end = 0;
  std::uint64_t bugs_start = 0;  // of __bug_table
  std::uint64_t bugs_end = 0;
  std::vector<std::uint32_t> edges;  // the offsets at which sections of text start or end, rising
  // From here on, neighbours are seldom of one file: these sections gather code from all over.
  std::uint32_t unordered_from = UINT32_MAX;
  Section entry;
  Section locks;
};

// The code that /proc/kallsyms lists. Data and per-CPU symbols are dropped by their type letter.
struct Kallsyms {
  // From _stext to _etext. Absent when addresses are hidden.
  std::optional<CodeRegion> core;
  CoreLayout layout;
  // Absent unless asked for.
  std::optional<std::map<std::string, std::vector<ListedSymbol>>> modules;
  // BPF trampolines and dispatchers, ftrace trampolines and kprobe pages.
  std::vector<ListedSymbol> trampolines;
  std::uint64_t bad_lines = 0;
  MonoTime read_from{};
  MonoTime read_until{};
};

// Takes the lines of /proc/kallsyms. The core kernel's come first, as the kernel lists them; the
// rest may come in any order.
class KallsymsParser {
 public:
  explicit KallsymsParser(bool with_modules) {
    if (with_modules) result_.modules.emplace();
  }

  void take(std::string_view line);
  // `build_id` is the core kernel's.
  Kallsyms finish(std::string build_id = {});

 private:
  void take_core(std::uint64_t address, std::string_view name, bool weak);
  void take_section_label(std::uint32_t offset, std::string_view name);
  void take_tagged(ListedSymbol symbol, std::string_view tag);

  Kallsyms result_;
  std::vector<ListedSymbol> at_last_address_;  // until _stext: its aliases may come before it
  KernelSymbols core_;
};

// Costs about 0.1 s of CPU for 100,000 lines, nearly all of it in the kernel.
Kallsyms read_kallsyms(bool with_modules);

}  // namespace kheat
