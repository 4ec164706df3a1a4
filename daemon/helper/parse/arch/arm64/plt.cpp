#include <elf.h>

#include <optional>

#include "bpf/arch/arm64/frame_code.h"
#include "daemon/base/byte_reader.h"
#include "daemon/helper/parse/elf/symbols.h"

namespace kheat::user {
namespace {

constexpr std::uint32_t kBtiC = 0xd503245f;
constexpr std::uint32_t kBranchToX17 = 0xd61f0220;

// A stub is `adrp x16, page; ldr x17, [x16, offset]; br x17`. It may start with `bti c`, and
// before the branch it may have `add x16, x16, offset` and an instruction that authenticates x17.
std::optional<PltStub> stub_at(std::string_view code, std::uint64_t address) {
  ByteReader in(code);
  auto page = in.read<std::uint32_t>();
  const bool has_landing_pad = page == kBtiC;
  if (has_landing_pad) page = in.read<std::uint32_t>();
  const auto load = in.read<std::uint32_t>();
  if ((page & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211) return std::nullopt;
  auto next = in.read<std::uint32_t>();
  if (a64_adds_constant(next, 16, 16)) next = in.read<std::uint32_t>();
  if ((next & ~0x40U) == 0xd503219f) next = in.read<std::uint32_t>();  // autia1716 or autib1716
  if (next != kBranchToX17) return std::nullopt;

  const std::uint64_t own_page = (address + (has_landing_pad ? 4 : 0)) & ~std::uint64_t{0xfff};
  const std::int64_t pages = a64_signed_field(page, 5, 19) * 4 + a64_field(page, 29, 2);
  const std::uint64_t offset = std::uint64_t{a64_field(load, 10, 12)} * 8;
  return PltStub{address, code.size() - in.rest().size(), own_page + pages * 0x1000 + offset};
}

}  // namespace

SlotBinding binding_of_relocation(std::uint32_t type) {
  if (type == R_AARCH64_IRELATIVE) return SlotBinding::resolver;
  if (type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT) return SlotBinding::symbol;
  return SlotBinding::none;
}

std::vector<PltStub> find_plt_stubs(std::string_view code, std::uint64_t address) {
  std::vector<PltStub> stubs;
  for (std::size_t at = 0; at < code.size();) {
    const auto stub = stub_at(code.substr(at), address + at);
    if (stub) stubs.push_back(*stub);
    at += stub ? stub->size : 4;
  }
  return stubs;
}

}  // namespace kheat::user
