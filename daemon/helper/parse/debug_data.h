#pragma once

#include <elfutils/libdwfl.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace kheat::code {

// The debug data of one file. A module's is relocated in place, so the mapping is a private copy.
// Runs in the sandbox.
class DebugData {
 public:
  // Throws Error if the file has no DWARF.
  explicit DebugData(int file);
  DebugData(const DebugData&) = delete;
  DebugData& operator=(const DebugData&) = delete;
  ~DebugData() = default;

  // Static functions may share a name, and then only their sizes tell them apart. Throws Error
  // unless just one symbol fits.
  Dwarf_Addr address_of(std::string_view name, std::uint64_t size) const;

  std::optional<Dwarf_Die> unit_at(Dwarf_Addr address) const;
  bool has_function_at(Dwarf_Addr address) const;

 private:
  static int open_mapping(Dwfl_Module* module, void** owner, const char* name, Dwarf_Addr base,
                          char** file, Elf** elf);

  std::shared_ptr<void> mapping_;
  std::size_t size_ = 0;
  std::unique_ptr<Dwfl, decltype(&dwfl_end)> session_{nullptr, dwfl_end};
  Dwfl_Module* module_ = nullptr;
  Dwarf* dwarf_ = nullptr;
  Dwarf_Addr bias_ = 0;
};

// The path without its "./" parts.
std::string without_dots(std::string path);

// The path of one of the unit's source files, from where it was compiled.
std::string whole_path(Dwarf_Die& unit, std::string path);

}  // namespace kheat::code
