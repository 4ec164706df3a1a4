#include <elf.h>

#include <optional>

#include "daemon/base/byte_reader.h"
#include "daemon/helper/parse/elf/symbols.h"

namespace kheat::user {
namespace {

// The slot that a stub jumps through. Before the jump it may have endbr64, a move of its number
// into r11d (mold's), and a bnd prefix.
std::optional<std::uint64_t> slot_of_stub(std::string_view code, std::uint64_t address) {
  ByteReader in(code);
  if (in.rest().starts_with("\xf3\x0f\x1e\xfa")) in.take(4);
  if (in.rest().starts_with("\x41\xbb")) in.take(6);
  if (in.rest().starts_with("\xf2")) in.take(1);
  if (in.take(2) != "\xff\x25") return std::nullopt;
  const std::int64_t distance = in.read<std::int32_t>();
  if (!in.sound()) return std::nullopt;
  return address + (code.size() - in.rest().size()) + distance;
}

}  // namespace

SlotBinding binding_of_relocation(std::uint32_t type) {
  if (type == R_X86_64_IRELATIVE) return SlotBinding::resolver;
  if (type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT) return SlotBinding::symbol;
  return SlotBinding::none;
}

std::vector<PltStub> find_plt_stubs(std::string_view code, std::uint64_t address) {
  // Short stubs are a jump and two bytes of padding.
  const bool are_short = code.starts_with("\xff\x25") && code.size() >= 8 &&
                         (code.substr(6, 2) == "\x66\x90" || code.substr(6, 2) == "\xcc\xcc") &&
                         (code.size() == 8 || code.substr(8, 2) == "\xff\x25");
  const std::size_t size = are_short ? 8 : 16;
  std::vector<PltStub> stubs;
  for (std::size_t at = 0; at + size <= code.size(); at += size) {
    const auto slot = slot_of_stub(code.substr(at, size), address + at);
    if (slot) stubs.push_back({address + at, size, *slot});
  }
  return stubs;
}

}  // namespace kheat::user
