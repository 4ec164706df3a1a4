#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "bpf/runtimes/python.h"
#include "daemon/helper/parse/runtimes/runtime.h"

// CPython 3.9 to 3.14, with and without the GIL.
namespace kheat::user {

// A file's facts, with the file's addresses, and a process's state, with its own.
struct PythonBuild {
  python_layout layout{};
  std::uint64_t minor = 0;
};

// Layouts are fixed within a minor version, apart from those that it publishes from 3.13 on.
// Nothing for a version that is not known.
std::optional<python_layout> python_layout_of(unsigned minor, bool free_threaded);

std::optional<RuntimeFile> recognise_python(const ElfFile& file, const FileFunctions& functions);
RuntimeAttached attach_python(std::string_view facts, std::uint64_t load_bias,
                              const ProcessMemory& memory);
ScriptReader python_reader(std::string_view state, const ProcessMemory& memory);

// A line holds from this instruction, counted from 0, up to the next entry. Line 0 is none.
struct PythonLine {
  std::uint32_t instruction = 0;
  std::uint32_t line = 0;

  bool operator==(const PythonLine&) const = default;
};

// Decodes co_lnotab or co_linetable.
std::vector<PythonLine> python_lines(unsigned minor, std::string_view table,
                                     std::uint32_t first_line);

inline constexpr Runtime kPython{Language::python, recognise_python, attach_python, python_reader};

}  // namespace kheat::user
