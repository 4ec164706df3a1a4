#include "daemon/helper/parse/debug_data.h"

#include <dwarf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "common/error.h"

namespace kheat::code {
namespace {

// A module's sections have no addresses. Any will do that keep them apart.
int place_section(Dwfl_Module* /*module*/, void** /*owner*/, const char* /*name*/,
                  Dwarf_Addr /*base*/, const char* /*section*/, GElf_Word index,
                  const GElf_Shdr* /*header*/, Dwarf_Addr* address) {
  *address = Dwarf_Addr{index} << 32U;
  return 0;
}

int find_nothing(Dwfl_Module* /*module*/, void** /*data*/, const char* /*name*/,
                 Dwarf_Addr /*base*/, const char* /*file*/, const char* /*link*/,
                 GElf_Word /*checksum*/, char** /*found*/) {
  return -1;
}

}  // namespace

DebugData::DebugData(int file) {
  static const Dwfl_Callbacks callbacks{
      .find_elf = open_mapping, .find_debuginfo = find_nothing, .section_address = place_section};
  const auto size = static_cast<std::size_t>(std::max<off_t>(::lseek(file, 0, SEEK_END), 0));
  void* bytes = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, file, 0);
  if (bytes == MAP_FAILED) throw Error(errno_text(errno));
  mapping_.reset(bytes, [size](void* memory) { ::munmap(memory, size); });
  session_.reset(dwfl_begin(&callbacks));
  size_ = size;
  // dwfl_report_offline_memory() would do without the callbacks, but needs elfutils 0.188.
  module_ = dwfl_report_module(session_.get(), "", 0, UINT64_MAX);
  dwfl_report_end(session_.get(), nullptr, nullptr);
  if (module_ == nullptr) throw std::bad_alloc();
  void** owner = nullptr;
  dwfl_module_info(module_, &owner, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
  *owner = this;
  dwarf_ = dwfl_module_getdwarf(module_, &bias_);
  if (dwarf_ == nullptr) throw Error("it has no DWARF");
}

Dwarf_Addr DebugData::address_of(std::string_view name, std::uint64_t size) const {
  std::vector<Dwarf_Addr> named;
  std::vector<Dwarf_Addr> sized;
  for (int i = 1, count = dwfl_module_getsymtab(module_); i < count; ++i) {
    GElf_Sym symbol{};
    GElf_Addr address = 0;
    const char* text =
        dwfl_module_getsym_info(module_, i, &symbol, &address, nullptr, nullptr, nullptr);
    if (text == nullptr || text != name || symbol.st_shndx == SHN_UNDEF) continue;
    named.push_back(address - bias_);
    if (symbol.st_size == size) sized.push_back(address - bias_);
  }
  if (named.size() == 1) return named.front();
  if (sized.size() == 1) return sized.front();
  throw Error(named.empty() ? "it has no symbol for the function"
                            : "several of its functions have that name and size");
}

std::optional<Dwarf_Die> DebugData::unit_at(Dwarf_Addr address) const {
  Dwarf_Die unit{};
  if (dwarf_addrdie(dwarf_, address, &unit) != nullptr) return unit;
  // Clang and Go write no index of addresses.
  for (Dwarf_CU* at = nullptr;
       dwarf_get_units(dwarf_, at, &at, nullptr, nullptr, &unit, nullptr) == 0;) {
    if (dwarf_haspc(&unit, address) > 0) return unit;
  }
  return std::nullopt;
}

bool DebugData::has_function_at(Dwarf_Addr address) const {
  std::optional<Dwarf_Die> unit = unit_at(address);
  Dwarf_Die child{};
  for (int end = unit ? dwarf_child(&*unit, &child) : 1; end == 0;
       end = dwarf_siblingof(&child, &child)) {
    if (dwarf_tag(&child) == DW_TAG_subprogram && dwarf_haspc(&child, address) > 0) return true;
  }
  return false;
}

int DebugData::open_mapping(Dwfl_Module* /*module*/, void** owner, const char* /*name*/,
                            Dwarf_Addr /*base*/, char** /*file*/, Elf** elf) {
  const auto& self = *static_cast<DebugData*>(*owner);
  *elf = elf_memory(static_cast<char*>(self.mapping_.get()), self.size_);
  return -1;
}

std::string without_dots(std::string path) {
  for (auto dot = path.find("/./"); dot != std::string::npos; dot = path.find("/./", dot)) {
    path.erase(dot, 2);
  }
  return path.starts_with("./") ? path.substr(2) : path;
}

std::string whole_path(Dwarf_Die& unit, std::string path) {
  Dwarf_Attribute attribute{};
  const char* folder = dwarf_formstring(dwarf_attr(&unit, DW_AT_comp_dir, &attribute));
  if (folder != nullptr && !path.starts_with('/') && !path.starts_with(folder)) {
    path = std::string(folder) + '/' + path;
  }
  return without_dots(std::move(path));
}

}  // namespace kheat::code
