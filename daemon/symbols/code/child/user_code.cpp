#include "daemon/symbols/code/child/user_code.h"

#include <elf.h>

#include <algorithm>
#include <optional>

#include "common/error.h"
#include "daemon/symbols/user/elf/elf_file.h"
#include "daemon/symbols/user/elf/go_table.h"
#include "daemon/symbols/user/elf/symbols.h"

namespace kheat::code {
namespace {

// Of a longer function, only so much is listed.
constexpr std::size_t kLongestUserFunction = 256U << 10U;

// The functions of a file, as the sampler's names have them.
class UserSymbols {
 public:
  UserSymbols(const user::ElfFile& file, const user::ElfFile* debug)
      : go_functions_(user::read_go_functions(file)) {
    std::vector<user::CodeSymbol> symbols;
    user::append_symbols(file, SHT_SYMTAB, symbols);
    if (debug != nullptr) user::append_symbols(*debug, SHT_SYMTAB, symbols);
    user::append_symbols(file, SHT_DYNSYM, symbols);
    user::append_plt_stubs(file, symbols);
    for (const user::GoFunction& go : go_functions_) {
      symbols.push_back({.start = go.start, .size = go.end - go.start, .name = go.name});
    }
    functions_ = user::lay_out_functions(std::move(symbols), {});
  }

  // Empty unless a symbol is known to cover the address.
  std::string name_at(std::uint64_t address) const {
    const auto after = std::partition_point(
        functions_.begin(), functions_.end(),
        [&](const user::CodeSymbol& symbol) { return symbol.start <= address; });
    if (after == functions_.begin()) return {};
    const user::CodeSymbol& symbol = *(after - 1);
    if (address - symbol.start >= symbol.size) return {};
    return place_name(user::demangle(symbol.name) + (symbol.is_stub ? "@plt" : ""),
                      address - symbol.start);
  }

 private:
  std::vector<user::GoFunction> go_functions_;
  std::vector<user::CodeSymbol> functions_;
};

}  // namespace

user::DebugClues check_user_file(std::string_view file, const ListingJob& job) {
  if (!user::ElfFile::is_elf(file)) throw Error("it is no longer an ELF file");
  const user::ElfFile elf(file);
  if (elf.build_id() != job.build_id) throw Error("it is another build now");
  if (!elf.is_x86_64()) throw Error("it is not 64-bit x86 code");
  if (job.build_id.empty() && UserSymbols(elf, nullptr).name_at(job.offset) != job.function) {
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
  const UserSymbols symbols(elf, debug ? &*debug : nullptr);
  const std::string_view bytes =
      elf.bytes_at(job.offset).substr(0, std::min<std::size_t>(job.size, kLongestUserFunction));
  return keep_code(std::string(bytes), job.offset, Blanking::branches, [&](std::uint64_t address) {
    const std::string name = symbols.name_at(address);
    return name.empty() ? place_name(job.image, address) : name;
  });
}

}  // namespace kheat::code
