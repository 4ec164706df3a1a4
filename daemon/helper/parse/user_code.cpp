#include "daemon/helper/parse/user_code.h"

#include <elf.h>

#include <algorithm>
#include <optional>

#include "common/error.h"
#include "daemon/base/byte_reader.h"
#include "daemon/helper/parse/elf/indexer.h"
#include "daemon/isa/isa.h"

namespace kheat::code {
namespace {

// Of a longer function, only so much is listed.
constexpr std::size_t kLongestUserFunction = 256U << 10U;

// Empty unless a symbol is known to cover the address.
std::string name_at(const user::FileFunctions& functions, std::uint64_t address) {
  const std::vector<user::CodeSymbol>& all = functions.all();
  const auto after =
      std::partition_point(all.begin(), all.end(),
                           [&](const user::CodeSymbol& symbol) { return symbol.start <= address; });
  if (after == all.begin()) return {};
  const user::CodeSymbol& symbol = *(after - 1);
  if (symbol.name.empty() || address - symbol.start >= symbol.size) return {};
  return place_name(user::shown_name(symbol), address - symbol.start);
}

// The file need not be for this machine, since a recording may come from another.
const isa::InstructionSet& instruction_set_in(std::string_view file) {
  const auto header = ByteReader(file).read<Elf64_Ehdr>();
  const isa::InstructionSet* found = isa::instruction_set_of(header.e_machine);
  if (found == nullptr || header.e_ident[EI_CLASS] != ELFCLASS64) {
    throw Error("it is neither x86-64 nor arm64 code");
  }
  return *found;
}

}  // namespace

user::DebugClues check_user_file(std::string_view file, const ListingJob& job) {
  if (!user::ElfFile::is_elf(file)) throw Error("it is no longer an ELF file");
  const user::ElfFile elf(file);
  if (job.build_id.empty() && !elf.build_id().empty()) {
    throw Error("it was sampled before kheatd had read its build-id, or is another build now");
  }
  if (elf.build_id() != job.build_id) throw Error("it is another build now");
  instruction_set_in(file);
  if (job.build_id.empty() &&
      name_at(user::FileFunctions(elf, nullptr), job.offset) != job.function) {
    throw Error("neither a build-id nor a symbol shows it to be the file that ran");
  }
  const user::DebugLink link = elf.debug_link().value_or(user::DebugLink{});
  return {job.build_id, link.name, link.checksum};
}

KeptCode read_user_function(std::string_view file, std::string_view debug_file,
                            const ListingJob& job) {
  const user::ElfFile elf(file);
  std::optional<user::ElfFile> debug;
  if (!debug_file.empty()) debug.emplace(debug_file);
  const user::FileFunctions functions(elf, debug ? &*debug : nullptr);
  const std::string_view bytes =
      elf.bytes_at(job.offset).substr(0, std::min<std::size_t>(job.size, kLongestUserFunction));
  return instruction_set_in(file).keep_code(
      std::string(bytes), job.offset, isa::Blanking::branches, [&](std::uint64_t address) {
        const std::string name = name_at(functions, address);
        return name.empty() ? place_name(job.image, address) : name;
      });
}

}  // namespace kheat::code
