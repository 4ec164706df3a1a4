#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/symbols/kernel/kallsyms.h"

// The places where a kernel without debug information still names its source files.
namespace kheat {

// Code that is known to come from a file. Paths are as plain_source_path() gives them.
struct SourceMarks {
  struct File {
    std::string module;                  // the name that it was compiled under, if that is known
    std::vector<std::uint32_t> offsets;  // of code in vmlinux
    std::vector<std::string> functions;  // of which only the names are known
  };

  std::map<std::string, File> files;
};

using ReadKernelMemory = std::function<std::optional<std::string>(std::uint64_t, std::size_t)>;

enum class BugTable : std::uint8_t { read, not_listed, unreadable, without_files };

// Adds a mark for each BUG() and WARN() in a .c file. It finds out which of the table's layouts the
// kernel has. One read for each file.
BugTable add_bug_marks(const CoreLayout& layout, const ReadKernelMemory& read, SourceMarks& marks);

// Adds the mark of one line of /proc/dynamic_debug/control, unless it is of a loaded module.
void add_debug_mark(std::string_view line, const std::function<bool(std::string_view)>& is_loaded,
                    SourceMarks& marks);

}  // namespace kheat
