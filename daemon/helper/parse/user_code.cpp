#include "daemon/helper/parse/user_code.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "common/error.h"
#include "daemon/arch/arch.h"
#include "daemon/helper/parse/elf/indexer.h"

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

}  // namespace

user::DebugClues check_user_file(std::string_view file, const ListingJob& job) {
  if (!user::ElfFile::is_elf(file)) throw Error("it is no longer an ELF file");
  const user::ElfFile elf(file);
  if (elf.build_id() != job.build_id) throw Error("it is another build now");
  if (!elf.is_native()) throw Error(fmt::format("it is not {} code", arch::kName));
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
  return arch::keep_code(std::string(bytes), job.offset, arch::Blanking::branches,
                         [&](std::uint64_t address) {
                           const std::string name = name_at(functions, address);
                           return name.empty() ? place_name(job.image, address) : name;
                         });
}

}  // namespace kheat::code
