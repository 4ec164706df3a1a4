#include "daemon/symbols/user/child/survey.h"

#include <elf.h>
#include <fmt/core.h>

#include "common/error.h"
#include "daemon/base/mapped_bytes.h"
#include "daemon/process/sandbox/sandbox.h"
#include "daemon/symbols/user/elf/indexer.h"
#include "daemon/symbols/user/wire.h"

namespace kheat::user {
namespace {

FileSurvey survey_bytes(std::string_view bytes, const DebugClues* wanted) {
  std::string mismatch = wanted != nullptr ? debug_file_mismatch(bytes, *wanted) : "";
  if (!mismatch.empty() || !ElfFile::is_elf(bytes)) return {.mismatch = std::move(mismatch)};
  const ElfFile elf(bytes);
  const DebugLink link = elf.debug_link().value_or(DebugLink{});
  return {.is_elf = true,
          .has_symtab = elf.section_of_type(SHT_SYMTAB) != nullptr,
          .digest = digest_of(elf),
          .clues = {elf.build_id(), link.name, link.checksum}};
}

}  // namespace

FileSurvey survey(int file, const DebugClues* wanted) {
  const UniqueFd output = run_in_sandbox({file}, [&](int to) {
    write_all(to, to_wire(survey_bytes(MappedBytes(file).bytes(), wanted)));
  });
  auto result = from_wire<FileSurvey>(read_whole(output.get(), 8192));
  if (!result) throw Error("its reader's answer makes no sense");
  return std::move(*result);
}

DebugChoice choose_debug_file(std::vector<DebugFile> candidates, const DebugClues& clues) {
  // Builds that differ only in their names have one build-id, so a link's checksum always counts.
  const DebugClues link_only{.link_checksum = clues.link_checksum};
  std::string refusal;
  for (DebugFile& candidate : candidates) {
    FileSurvey found;
    try {
      found = survey(candidate.file.get(), candidate.by_link ? &link_only : &clues);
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
