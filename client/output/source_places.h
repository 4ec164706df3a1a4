#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>

#include "kheat/v1/common.pb.h"

// Files and lines as people read them.
namespace kheat {

// Shortens the paths in one table to as few of their last parts as tell them apart.
class ShortPaths {
 public:
  // The rows must outlive it.
  template <typename Rows>
  explicit ShortPaths(const Rows& rows) {
    for (const auto& row : rows) add(row.file());
  }

  // "bake.py:12", or the file alone for line 0.
  std::string place(std::string_view file, std::uint32_t line) const;

 private:
  void add(std::string_view file);

  // For each end of a path, the file that has it. Empty if several have.
  std::map<std::string_view, std::string_view> files_;
};

using ScriptLines = google::protobuf::RepeatedPtrField<v1::ScriptLine>;

// A table of its own, after an empty line. Empty if there are no lines.
std::string script_lines_section(const ScriptLines& lines, const v1::Coverage& coverage);

}  // namespace kheat
