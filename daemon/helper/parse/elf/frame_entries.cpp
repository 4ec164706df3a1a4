#include "daemon/helper/parse/elf/frame_entries.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <algorithm>
#include <array>
#include <optional>
#include <unordered_map>

#include "daemon/base/byte_reader.h"
#include "daemon/helper/parse/elf/unpack.h"

namespace kheat::user {
namespace {

constexpr unsigned kPointerFormat = 0x0f;

std::string_view bytes_between(const std::uint8_t* start, const std::uint8_t* end) {
  if (start == nullptr || end < start) return {};
  return {reinterpret_cast<const char*>(start), static_cast<std::size_t>(end - start)};
}

// `here` is the address of the pointer itself.
std::optional<std::uint64_t> read_pointer(ByteReader& in, unsigned encoding, std::uint64_t here) {
  std::uint64_t value = 0;
  switch (encoding & kPointerFormat) {
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
      value = in.read<std::uint64_t>();
      break;
    case DW_EH_PE_udata4:
      value = in.read<std::uint32_t>();
      break;
    case DW_EH_PE_sdata4:
      value = std::int64_t{in.read<std::int32_t>()};
      break;
    case DW_EH_PE_udata2:
      value = in.read<std::uint16_t>();
      break;
    case DW_EH_PE_sdata2:
      value = std::int64_t{in.read<std::int16_t>()};
      break;
    case DW_EH_PE_uleb128:
      value = in.uleb();
      break;
    case DW_EH_PE_sleb128:
      value = in.sleb();
      break;
    default:
      return std::nullopt;
  }
  const unsigned relative_to = encoding & ~kPointerFormat;
  if (!in.sound() || (relative_to != 0 && relative_to != DW_EH_PE_pcrel)) return std::nullopt;
  return relative_to == 0 ? value : value + here;
}

std::optional<CommonEntry> read_common(const Dwarf_CIE& cie) {
  CommonEntry common{
      .code_alignment = cie.code_alignment_factor,
      .data_alignment = cie.data_alignment_factor,
      .return_column = cie.return_address_register,
      .instructions = bytes_between(cie.initial_instructions, cie.initial_instructions_end)};
  ByteReader data(bytes_between(cie.augmentation_data, cie.initial_instructions));
  for (const char letter : std::string_view(cie.augmentation)) {
    switch (letter) {
      case 'z':
        common.has_augmentation_data = true;
        break;
      case 'S':
        common.is_signal_frame = true;
        break;
      case 'B':  // return addresses are signed with arm64's second key
      case 'G':  // the frame has memory tags
        break;
      case 'R':
        common.address_encoding = data.read<std::uint8_t>();
        break;
      case 'L':
        data.take(1);
        break;
      case 'P':
        read_pointer(data, data.read<std::uint8_t>() & kPointerFormat, 0);
        break;
      default:
        return std::nullopt;
    }
  }
  if (!data.sound()) return std::nullopt;
  return common;
}

std::optional<FrameEntry> read_entry(std::string_view bytes, std::uint64_t address,
                                     const CommonEntry& common) {
  ByteReader in(bytes);
  const auto start = read_pointer(in, common.address_encoding, address);
  const auto size = read_pointer(in, common.address_encoding & kPointerFormat, 0);
  if (common.has_augmentation_data) in.take(in.uleb());
  // Linkers leave the entries of discarded functions at address 0.
  if (!start || !size || !in.sound() || *start == 0 || *start + *size <= *start) return {};
  return FrameEntry{*start, *start + *size, &common, in.rest()};
}

}  // namespace

std::pair<std::string_view, std::uint64_t> find_eh_frame(const ElfFile& file) {
  if (const ElfSection* section = file.section(".eh_frame")) {
    return {file.content(section), section->address};
  }
  const auto header = file.segment_address(PT_GNU_EH_FRAME);
  if (!header) return {};
  ByteReader in(file.bytes_at(*header), 1);
  const auto encoding = in.read<std::uint8_t>();
  in.take(2);
  const auto address = read_pointer(in, encoding, *header + 4);
  if (!address) return {};
  return {file.bytes_at(*address), *address};
}

const ElfSection* find_debug_frame(const ElfFile& file) {
  const ElfSection* section = file.section(".debug_frame");
  return section != nullptr ? section : file.section(".zdebug_frame");
}

FrameEntries::FrameEntries(const ElfFile& file, const ElfFile* debug) {
  if (!file.is_native()) return;
  const auto eh_frame = find_eh_frame(file);
  read(eh_frame.first, eh_frame.second, true);
  read_debug_frame(file);
  if (debug != nullptr) read_debug_frame(*debug);

  std::stable_sort(entries_.begin(), entries_.end(),
                   [](const FrameEntry& a, const FrameEntry& b) { return a.start < b.start; });
  const auto overlaps = [](const FrameEntry& a, const FrameEntry& b) { return b.start < a.end; };
  entries_.erase(std::unique(entries_.begin(), entries_.end(), overlaps), entries_.end());
}

void FrameEntries::read_debug_frame(const ElfFile& file) {
  const ElfSection* section = find_debug_frame(file);
  const std::string_view packed = file.packed_content(section);
  read(packed.empty() ? file.content(section) : unpacked_.emplace_back(unpack(packed)), 0, false);
}

void FrameEntries::read(std::string_view section, std::uint64_t address, bool is_eh_frame) {
  static constexpr std::array<unsigned char, EI_NIDENT> kIdentity{0, 0,          0,
                                                                  0, ELFCLASS64, ELFDATA2LSB};
  Elf_Data data{.d_buf = const_cast<char*>(section.data()), .d_size = section.size()};
  std::unordered_map<Dwarf_Off, const CommonEntry*> commons;
  Dwarf_CFI_Entry raw{};
  for (Dwarf_Off at = 0, next = 0; at < section.size(); at = next) {
    const int failure = dwarf_next_cfi(kIdentity.data(), &data, is_eh_frame, at, &next, &raw);
    if (failure > 0 || next <= at) return;
    if (failure < 0) continue;
    if (dwarf_cfi_cie_p(&raw)) {
      if (const auto common = read_common(raw.cie)) commons[at] = &commons_.emplace_back(*common);
    } else if (const auto common = commons.find(raw.fde.CIE_pointer); common != commons.end()) {
      const std::string_view bytes = bytes_between(raw.fde.start, raw.fde.end);
      const std::uint64_t here = address + (bytes.data() - section.data());
      if (const auto entry = read_entry(bytes, here, *common->second)) entries_.push_back(*entry);
    }
  }
}

}  // namespace kheat::user
