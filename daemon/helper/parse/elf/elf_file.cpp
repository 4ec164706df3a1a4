#include "daemon/helper/parse/elf/elf_file.h"

#include <elfutils/libdwelf.h>
#include <gelf.h>

#include <algorithm>

#include "common/error.h"
#include "common/text.h"
#include "daemon/arch/arch.h"

namespace kheat::user {

ElfFile::ElfFile(std::string_view bytes) {
  elf_version(EV_CURRENT);
  // libelf writes to an image only when asked to change or decompress it.
  elf_ = elf_memory(const_cast<char*>(bytes.data()), bytes.size());
  GElf_Ehdr header{};
  if (elf_ == nullptr || gelf_getehdr(elf_, &header) == nullptr) {
    elf_end(elf_);
    throw Error("its ELF header is damaged");
  }
  is_native_ = header.e_machine == arch::kElfMachine && header.e_ident[EI_CLASS] == ELFCLASS64;
  machine_ = header.e_machine;
  entry_point_ = header.e_entry;
  read_segments(bytes);
  read_sections();
}

ElfFile::~ElfFile() { elf_end(elf_); }

void ElfFile::read_segments(std::string_view bytes) {
  GElf_Phdr header{};
  for (int i = 0; gelf_getphdr(elf_, i, &header) != nullptr; ++i) {
    if (header.p_offset > bytes.size()) continue;
    const std::string_view loaded = bytes.substr(header.p_offset, header.p_filesz);
    segments_.push_back({header.p_type, header.p_vaddr, loaded});
    if (header.p_type == PT_LOAD && (header.p_flags & PF_X) != 0) {
      code_.push_back({header.p_offset, loaded.size(), header.p_vaddr});
    }
  }
}

void ElfFile::read_sections() {
  std::size_t names = 0;
  if (elf_getshdrstrndx(elf_, &names) != 0) return;
  for (Elf_Scn* at = elf_nextscn(elf_, nullptr); at != nullptr; at = elf_nextscn(elf_, at)) {
    GElf_Shdr header{};
    if (gelf_getshdr(at, &header) == nullptr) continue;
    const char* name = elf_strptr(elf_, names, header.sh_name);
    sections_.push_back({elf_ndxscn(at), name != nullptr ? name : "", header.sh_type,
                         header.sh_link, header.sh_flags, header.sh_addr, header.sh_size,
                         header.sh_entsize, header.sh_addralign});
  }
}

const ElfSection* ElfFile::section(std::string_view name) const {
  const auto found = std::find_if(sections_.begin(), sections_.end(), [&](const ElfSection& s) {
    return s.name == name && s.type != SHT_NOBITS;
  });
  return found == sections_.end() ? nullptr : &*found;
}

const ElfSection* ElfFile::section_of_type(std::uint32_t type) const {
  const auto found = std::find_if(sections_.begin(), sections_.end(),
                                  [&](const ElfSection& s) { return s.type == type; });
  return found == sections_.end() ? nullptr : &*found;
}

std::string_view ElfFile::stored_bytes(const ElfSection& section) const {
  const Elf_Data* data = elf_rawdata(elf_getscn(elf_, section.index), nullptr);
  if (data == nullptr || data->d_buf == nullptr) return {};
  return {static_cast<const char*>(data->d_buf), data->d_size};
}

std::string_view ElfFile::content(const ElfSection* section) const {
  if (section == nullptr || (section->flags & SHF_COMPRESSED) != 0) return {};
  return stored_bytes(*section);
}

// libelf would trust the size that the header claims, and knows zstd only from 0.189.
std::string_view ElfFile::packed_content(const ElfSection* section) const {
  constexpr std::size_t kGnuHeader = 12;  // "ZLIB", and a size
  if (section == nullptr) return {};
  const bool is_gnu = section->name.starts_with(".zdebug");
  if (!is_gnu && (section->flags & SHF_COMPRESSED) == 0) return {};
  const std::string_view bytes = stored_bytes(*section);
  const std::size_t header = is_gnu ? kGnuHeader : gelf_fsize(elf_, ELF_T_CHDR, 1, EV_CURRENT);
  return bytes.substr(std::min(header, bytes.size()));
}

std::string_view ElfFile::bytes_at(std::uint64_t address) const {
  for (const Segment& segment : segments_) {
    const std::uint64_t into = address - segment.address;
    if (segment.type == PT_LOAD && into < segment.bytes.size()) return segment.bytes.substr(into);
  }
  return {};
}

std::optional<std::uint64_t> ElfFile::segment_address(std::uint32_t type) const {
  for (const Segment& segment : segments_) {
    if (segment.type == type) return segment.address;
  }
  return std::nullopt;
}

std::string ElfFile::build_id() const {
  constexpr ssize_t kLongest = 64;
  const void* bytes = nullptr;
  const ssize_t size = dwelf_elf_gnu_build_id(elf_, &bytes);
  if (size < 2 || size > kLongest) return {};
  return to_hex({static_cast<const char*>(bytes), static_cast<std::size_t>(size)});
}

std::optional<DebugLink> ElfFile::debug_link() const {
  GElf_Word checksum = 0;
  const char* name = dwelf_elf_gnu_debuglink(elf_, &checksum);
  if (name == nullptr) return std::nullopt;
  return DebugLink{name, checksum};
}

}  // namespace kheat::user
