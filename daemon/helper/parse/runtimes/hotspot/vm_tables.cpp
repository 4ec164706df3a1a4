#include "daemon/helper/parse/runtimes/hotspot/vm_tables.h"

#include <limits>
#include <vector>

namespace kheat::user {
namespace {

constexpr std::size_t kMostVmRows = 8192;
constexpr std::size_t kLongestVmName = 256;

// The rows before the first that has no name in the column at `name`.
std::vector<std::string> vm_rows(const VmTableExports& table, std::uint64_t bias,
                                 const ProcessMemory& memory) {
  const std::uint64_t start = memory.word(bias + table.rows);
  const std::uint64_t stride = memory.word(bias + table.stride);
  const std::uint64_t name = memory.word(bias + table.name);
  expect_in_memory(stride <= kLongestVmName, "the rows of a table are too long");
  std::vector<std::string> rows;
  for (;;) {
    std::string row = memory.bytes(start + rows.size() * stride, stride);
    if (field_in<std::uint64_t>(row, name) == 0) return rows;
    expect_in_memory(rows.size() < kMostVmRows, "a table has no end");
    rows.push_back(std::move(row));
  }
}

}  // namespace

VmTables::VmTables(const HotSpotBuild& build, std::uint64_t load_bias,
                   const ProcessMemory& memory) {
  const auto column = [&](std::uint64_t variable) { return memory.word(load_bias + variable); };
  const auto text = [&](std::string_view row, std::uint64_t at) {
    return memory.text(field_in<std::uint64_t>(row, at), kLongestVmName);
  };
  const std::uint64_t type = column(build.field_type);
  const std::uint64_t field = column(build.fields.name);
  const std::uint64_t is_static = column(build.field_is_static);
  const std::uint64_t address = column(build.field_address);
  const std::uint64_t offset = column(build.fields.value);
  for (const std::string& row : vm_rows(build.fields, load_bias, memory)) {
    const bool has_address = field_in<std::uint32_t>(row, is_static) != 0;
    values_[text(row, type) + "::" + text(row, field)] =
        field_in<std::uint64_t>(row, has_address ? address : offset);
  }
  const std::uint64_t name = column(build.types.name);
  const std::uint64_t size = column(build.types.value);
  for (const std::string& row : vm_rows(build.types, load_bias, memory)) {
    values_[text(row, name)] = field_in<std::uint64_t>(row, size);
  }
  expect_in_memory(has("Method") && has("Method::_constMethod"), "the tables are not filled in");
}

std::uint64_t VmTables::address(Names names) const {
  for (const std::string_view name : names) {
    if (const auto found = values_.find(name); found != values_.end()) return found->second;
  }
  throw UnknownVm("this build does not describe " + std::string(*names.begin()));
}

std::uint16_t VmTables::offset(Names names) const {
  const std::uint64_t value = address(names);
  if (value > std::numeric_limits<std::uint16_t>::max()) {
    throw UnknownVm(std::string(*names.begin()) + " is too large in this build");
  }
  return static_cast<std::uint16_t>(value);
}

}  // namespace kheat::user
