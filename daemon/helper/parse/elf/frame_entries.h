#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/helper/parse/elf/elf_file.h"

namespace kheat::user {

// What the call frame information of several functions shares: a CIE.
struct CommonEntry {
  std::uint64_t code_alignment = 1;
  std::int64_t data_alignment = 0;
  std::uint64_t return_column = 0;
  std::uint8_t address_encoding = 0;
  bool has_augmentation_data = false;
  bool is_signal_frame = false;
  std::string_view instructions;
};

// The call frame information of one function: an FDE.
struct FrameEntry {
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  const CommonEntry* common = nullptr;
  std::string_view instructions;
};

// The entries of a file's .eh_frame and .debug_frame, which point into the file or into this.
class FrameEntries {
 public:
  // `debug` is the separate debug file, or null.
  FrameEntries(const ElfFile& file, const ElfFile* debug);

  // Sorted and disjoint.
  const std::vector<FrameEntry>& all() const { return entries_; }

 private:
  void read_debug_frame(const ElfFile& file);
  void read(std::string_view section, std::uint64_t address, bool is_eh_frame);

  std::deque<std::string> unpacked_;
  std::deque<CommonEntry> commons_;
  std::vector<FrameEntry> entries_;
};

// .debug_frame, under either of its names. Null if there is none.
const ElfSection* find_debug_frame(const ElfFile& file);

// The bytes of .eh_frame and their address, also where the section headers are stripped.
std::pair<std::string_view, std::uint64_t> find_eh_frame(const ElfFile& file);

}  // namespace kheat::user
