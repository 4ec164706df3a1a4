#pragma once

#include <cstdint>
#include <cstring>
#include <functional>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>

#include "daemon/helper/parse/runtimes/process_memory.h"

namespace kheat::user {

// A field of a copy of an object. Throws BadMemory if it lies outside.
template <typename Value>
Value field_in(std::string_view object, std::uint64_t offset) {
  Value value{};
  expect_in_memory(offset <= object.size() && sizeof value <= object.size() - offset,
                   "a field lies outside its object");
  std::memcpy(&value, object.data() + offset, sizeof value);
  return value;
}

// Where libjvm.so exports one of the tables that describe the VM to debuggers. Each address is that
// of a variable: the table's start, the size of a row, or the offset of a column.
struct VmTableExports {
  std::uint64_t rows = 0, stride = 0;
  std::uint64_t name = 0, value = 0;
};

// A file's facts.
struct HotSpotBuild {
  std::uint64_t version = 0;
  VmTableExports fields, types;
  std::uint64_t field_type = 0, field_is_static = 0, field_address = 0;  // more columns
};

// This build of the VM is not laid out as its version's are.
class UnknownVm : public Error {
 public:
  using Error::Error;
};

// The sizes of a running VM's types, the offsets of their fields and the addresses of static ones.
// A field is named "Type::field". Fields move between types, so a lookup takes several names and
// gives the first that exists. It throws UnknownVm if none does.
class VmTables {
 public:
  using Names = std::initializer_list<std::string_view>;

  // Throws BadMemory.
  VmTables(const HotSpotBuild& build, std::uint64_t load_bias, const ProcessMemory& memory);

  bool has(std::string_view name) const { return values_.contains(name); }
  std::uint64_t address(Names names) const;
  std::uint16_t offset(Names names) const;
  std::uint16_t size(std::string_view type) const { return offset({type}); }

 private:
  std::map<std::string, std::uint64_t, std::less<>> values_;
};

}  // namespace kheat::user
