#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/helper/protocol/file_index.h"

struct Elf;

// Everything in this folder reads users' files, so it runs only in the helper's sandbox.
namespace kheat::user {

struct ElfSection {
  std::size_t index = 0;
  std::string_view name;
  std::uint32_t type = 0;
  std::uint32_t link = 0;
  std::uint64_t flags = 0;
  std::uint64_t address = 0;
  std::uint64_t size = 0;
  std::uint64_t entry_size = 0;
  std::uint64_t alignment = 0;
};

// Names a separate debug file.
struct DebugLink {
  std::string name;
  std::uint32_t checksum = 0;
};

// An ELF image in memory, which must outlive it. Parts that are damaged read as absent.
class ElfFile {
 public:
  static bool is_elf(std::string_view bytes) { return bytes.starts_with("\177ELF"); }

  // Throws Error if libelf refuses it.
  explicit ElfFile(std::string_view bytes);
  ~ElfFile();
  ElfFile(const ElfFile&) = delete;
  ElfFile& operator=(const ElfFile&) = delete;

  Elf* handle() const { return elf_; }
  // Whether it holds 64-bit code for the architecture that kheat is built for.
  bool is_native() const { return is_native_; }
  std::uint16_t machine() const { return machine_; }
  std::uint64_t entry_point() const { return entry_point_; }
  const std::vector<CodeSegment>& code_segments() const { return code_; }
  const std::vector<ElfSection>& sections() const { return sections_; }

  // Null if there is none with content in the file.
  const ElfSection* section(std::string_view name) const;
  const ElfSection* section_of_type(std::uint32_t type) const;
  // Empty for null, and for a compressed section.
  std::string_view content(const ElfSection* section) const;
  // The stream that a compressed section holds, for unpack(). Empty for any other.
  std::string_view packed_content(const ElfSection* section) const;
  // The loaded bytes from this address to the end of their segment.
  std::string_view bytes_at(std::uint64_t address) const;
  // The address of the first segment of this type.
  std::optional<std::uint64_t> segment_address(std::uint32_t type) const;

  // Hex; empty if there is none.
  std::string build_id() const;
  std::optional<DebugLink> debug_link() const;

 private:
  struct Segment {
    std::uint32_t type = 0;
    std::uint64_t address = 0;
    std::string_view bytes;
  };

  std::string_view stored_bytes(const ElfSection& section) const;
  void read_segments(std::string_view bytes);
  void read_sections();

  Elf* elf_ = nullptr;
  bool is_native_ = false;
  std::uint16_t machine_ = 0;
  std::uint64_t entry_point_ = 0;
  std::vector<Segment> segments_;
  std::vector<CodeSegment> code_;
  std::vector<ElfSection> sections_;
};

}  // namespace kheat::user
