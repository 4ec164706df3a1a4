#include "daemon/helper/parse/elf/survey.h"

#include <elf.h>
#include <lzma.h>

#include <algorithm>
#include <utility>

#include "common/error.h"
#include "daemon/helper/parse/elf/elf_file.h"
#include "daemon/helper/parse/elf/indexer.h"

namespace kheat::user {
namespace {

bool is_stripped_code(const ElfSection& section) {
  return section.name == ".text" && section.type == SHT_NOBITS;
}

}  // namespace

std::string debug_file_mismatch(std::string_view bytes, const DebugClues& clues) {
  if (!ElfFile::is_elf(bytes)) return "it is not an ELF file";
  try {
    const std::string build_id = ElfFile(bytes).build_id();
    if (!build_id.empty() && !clues.build_id.empty()) {
      return build_id == clues.build_id ? "" : "its build-id is another build's";
    }
  } catch (const Error& damaged) {
    return damaged.what();
  }
  const auto checksum =
      lzma_crc32(reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size(), 0);
  return checksum == clues.link_checksum ? "" : "its checksum is another build's";
}

FileSurvey survey_bytes(std::string_view bytes, const DebugClues* wanted) {
  std::string mismatch = wanted != nullptr ? debug_file_mismatch(bytes, *wanted) : "";
  if (!mismatch.empty() || !ElfFile::is_elf(bytes)) return {.mismatch = std::move(mismatch)};
  const ElfFile elf(bytes);
  const DebugLink link = elf.debug_link().value_or(DebugLink{});
  return {.is_elf = true,
          .has_symtab = elf.section_of_type(SHT_SYMTAB) != nullptr,
          .has_code = std::ranges::none_of(elf.sections(), is_stripped_code),
          .digest = digest_of(elf),
          .clues = {elf.build_id(), link.name, link.checksum}};
}

}  // namespace kheat::user
