// V8's builtins: the interpreter's handlers, call trampolines, inline caches and much of
// JavaScript's library. V8 generates them as one block of code, without unwind entries.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "daemon/helper/parse/elf/elf_file.h"
#include "daemon/helper/parse/elf/unwind_rows.h"

namespace kheat::user::v8 {

struct Builtins {
  struct Extent {
    std::uint32_t offset = 0;
    std::uint32_t size = 0;
  };

  std::uint64_t start = 0;
  std::uint64_t end = 0;
  std::string_view code;
  std::vector<Extent> extents;  // in order of offset
};

// A quick test for V8: Node.js exports numbers that describe it to debuggers.
bool exports_debug_constants(const ElfFile& file);

// Works in stripped files too. Nothing unless the file holds V8 for x86-64.
std::optional<Builtins> find_builtins(const ElfFile& file);

// Traces what the x86-64 instructions of one builtin do to the return address. Most builtins make a
// frame only on their slow paths, and some take the return address off the stack. FrameTracer would
// refute those, since it holds code to the C ABI.
void trace_builtin(std::uint64_t start, std::string_view code, std::vector<UnwindRow>& rows);

// The rows of every builtin.
void append_rows(const Builtins& builtins, std::vector<UnwindRow>& rows);

}  // namespace kheat::user::v8
