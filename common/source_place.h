#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace kheat {

// "knead (/srv/bake.py:12)", or only the name if there is no file. Line 0 is an unknown one.
inline std::string name_with_place(std::string_view name, std::string_view file,
                                   std::uint32_t line) {
  std::string text(name);
  if (file.empty()) return text;
  return text.append(" (").append(file).append(":").append(std::to_string(line)).append(")");
}

// The same for a message, or anything else with those three accessors.
template <typename Placed>
std::string name_with_place(const Placed& placed) {
  return name_with_place(placed.name(), placed.file(), placed.line());
}

// Whether `end` is the path, or some whole parts at its end.
inline bool is_end_of_path(std::string_view end, std::string_view path) {
  return !end.empty() && path.ends_with(end) &&
         (end.size() == path.size() || path[path.size() - end.size() - 1] == '/');
}

}  // namespace kheat
