#include "daemon/symbols/user/child/survey.h"

#include <elf.h>
#include <fmt/core.h>
#include <lzma.h>

#include "common/error.h"
#include "daemon/symbols/user/child/sandbox.h"
#include "daemon/symbols/user/elf/indexer.h"
#include "daemon/symbols/user/mapped_bytes.h"
#include "daemon/symbols/user/wire.h"

namespace kheat::user {
namespace {

std::uint32_t link_checksum_of(std::string_view bytes) {
  return lzma_crc32(reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size(), 0);
}

FileSurvey survey_bytes(std::string_view bytes, const DebugClues* wanted, bool by_link) {
  if (!ElfFile::is_elf(bytes)) return {.mismatch = "it is not an ELF file"};
  const ElfFile elf(bytes);
  // Builds that differ only in their names have one build-id, so a link's checksum always counts.
  if (wanted != nullptr && by_link && link_checksum_of(bytes) != wanted->link_checksum) {
    return {.mismatch = "its checksum is another build's"};
  }
  if (wanted != nullptr && !by_link && elf.build_id() != wanted->build_id) {
    return {.mismatch = "its build-id is another build's"};
  }
  const DebugLink link = elf.debug_link().value_or(DebugLink{});
  return {.is_elf = true,
          .has_symtab = elf.section_of_type(SHT_SYMTAB) != nullptr,
          .digest = digest_of(elf),
          .clues = {elf.build_id(), link.name, link.checksum}};
}

}  // namespace

FileSurvey survey(int file, const DebugClues* wanted, bool by_link) {
  const UniqueFd output = run_confined({file}, [&](int to) {
    write_all(to, to_wire(survey_bytes(MappedBytes(file).bytes(), wanted, by_link)));
  });
  auto result = from_wire<FileSurvey>(read_whole(output.get(), 8192));
  if (!result) throw Error("its reader's answer makes no sense");
  return std::move(*result);
}

DebugChoice choose_debug_file(std::vector<DebugFile> candidates, const DebugClues& clues) {
  std::string refusal;
  for (DebugFile& candidate : candidates) {
    FileSurvey found;
    try {
      found = survey(candidate.file.get(), &clues, candidate.by_link);
    } catch (const Error& error) {
      found.mismatch = error.what();
    }
    if (found.has_symtab) return {std::move(candidate.file), found.digest};
    if (found.mismatch.empty()) continue;
    refusal = fmt::format("debug file {} is not used: {}", candidate.path, found.mismatch);
  }
  return {.refusal = refusal};
}

}  // namespace kheat::user
