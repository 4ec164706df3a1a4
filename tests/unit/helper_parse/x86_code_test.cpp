#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <cstring>

#include "common/text.h"
#include "daemon/helper/parse/disassembler.h"
#include "daemon/helper/parse/sandboxed.h"
#include "daemon/isa/isa.h"
#include "daemon/isa/x86/instruction.h"
#include "daemon/model/kept_code_blob.h"

namespace kheat::code {
namespace {

using isa::Blanking;
using isa::x86::lay_out_instruction;
using testing::ElementsAre;

constexpr std::uint64_t kLoadAddress = 0xffffffffc0123000;

std::string machine_code(std::string_view hex) {
  std::string bytes;
  for (const std::string_view word : split_words(hex)) {
    bytes += static_cast<char>(parse_integer<std::uint8_t>(word, 16).value());
  }
  return bytes;
}

template <typename Number>
std::string little_endian(Number number) {
  std::string bytes(sizeof number, '\0');
  std::memcpy(bytes.data(), &number, sizeof number);
  return bytes;
}

std::vector<std::string> listed(std::string_view hex, Blanking blanking, bool att = false) {
  const KeptCode kept = isa::kX86.keep_code(
      machine_code(hex), kLoadAddress, blanking,
      [](std::uint64_t at) { return at == kLoadAddress + 0x1005 ? "callee" : ""; });
  std::vector<std::string> texts;
  for (const Instruction& each : Disassembler(att).disassemble(kept)) texts.push_back(each.text);
  return texts;
}

RC_GTEST_PROP(InstructionLayout, FieldsLieWithinTheBytes, (const std::vector<std::uint8_t>& any)) {
  const std::string bytes(any.begin(), any.end());
  if (const auto layout = lay_out_instruction(bytes)) {
    RC_ASSERT(layout->size >= 1 && layout->size <= std::min<std::size_t>(bytes.size(), 15));
    RC_ASSERT(layout->displacement.at + layout->displacement.size <= layout->size);
    RC_ASSERT(layout->immediate.at + layout->immediate.size <= layout->size);
  }
}

TEST(KeptCode, CallsAreNamedAndJumpsWithinStay) {
  EXPECT_THAT(listed("e8 00 10 00 00  75 f9  e9 00 20 00 00", Blanking::addresses),
              ElementsAre("call <callee>", "jne 0x0", "jmp <address>"));
}

TEST(KeptCode, EveryFormOfKernelAddressIsBlanked) {
  EXPECT_THAT(
      listed("48 c7 c7 10 32 54 82  48 b8 00 10 32 04 80 88 ff ff  48 8b 04 c5 e0 7a 41 82"
             "  65 ff 05 11 22 33 44  48 c7 05 01 02 03 04 05 40 12 c0  68 10 32 54 82"
             "  a1 00 10 32 04 80 88 ff ff",
             Blanking::addresses),
      ElementsAre("mov rdi, <address>", "movabs rax, <address>",
                  "mov rax, qword ptr [rax*8 + <address>]", "inc dword ptr gs:[rip + <address>]",
                  "mov qword ptr [rip + <address>], <callee>", "push <address>",
                  "movabs eax, dword ptr [<address>]"));
  EXPECT_THAT(listed("48 c7 c7 10 32 54 82", Blanking::addresses, true),
              ElementsAre("movq $<address>, %rdi"));
}

TEST(KeptCode, ConstantsStayUnlessTheJitIsHardened) {
  constexpr std::string_view kConstants = "3d ef be ad de  48 3d 00 f0 ff ff";
  EXPECT_THAT(listed(kConstants, Blanking::addresses),
              ElementsAre("cmp eax, 0xdeadbeef", "cmp rax, -0x1000"));
  EXPECT_THAT(listed(kConstants, Blanking::constants),
              ElementsAre("cmp eax, <address>", "cmp rax, <address>"));
}

TEST(KeptCode, EndsAtBytesThatAreNoInstruction) {
  EXPECT_THAT(listed("90 06 48 c7 c7 10 32 54 82", Blanking::addresses), ElementsAre("nop"));
}

TEST(KeptCode, EndsBeforeAnAddressThatItReadsFromItself) {
  EXPECT_THAT(listed("48 8b 15 01 00 00 00  c3  50 50 50 82 ff ff ff ff", Blanking::addresses),
              ElementsAre("mov rdx, qword ptr [rip + <address>]", "ret"));
  EXPECT_THAT(listed("48 8d 15 00 00 00 00  c3", Blanking::addresses),
              ElementsAre("lea rdx, [rip + <address>]", "ret"));
}

TEST(KeptCode, InstructionThatCapstoneLacksDoesNotDerailTheNext) {
  EXPECT_THAT(listed("62 f5 7c 48 58 c1  c3", Blanking::branches),
              ElementsAre(testing::AnyOf(".byte 0x62, 0xf5, 0x7c, 0x48, 0x58, 0xc1",
                                         testing::StartsWith("vaddph")),
                          "ret"));
}

TEST(KeptCode, OfAnUnknownArchitectureIsNeverReadAsAnother) {
  ListingJob job{.kept = isa::kX86.keep_code("\xc3", kLoadAddress, Blanking::branches, {})};
  EXPECT_EQ(job.kept.architecture, "x86_64");
  job.kept.architecture = "riscv64";
  const Listing listing = list_kept_code(job);
  EXPECT_TRUE(listing.instructions.empty());
  EXPECT_THAT(listing.note, testing::HasSubstr("riscv64"));
}

RC_GTEST_PROP(KeptCode, IsTheSameWhereverTheKernelLies, (std::uint8_t slide, std::uint8_t page)) {
  const auto kept_at = [](std::uint64_t module, std::uint64_t core) {
    const std::string bytes = '\xe8' + little_endian<std::uint32_t>(core - (module + 5)) +
                              "\x48\xc7\xc7" + little_endian<std::uint32_t>(core) + "\x48\xb8" +
                              little_endian(core) + "\x48\x8b\x05" +
                              little_endian<std::uint32_t>(core - (module + 29));
    return to_blob(isa::kX86.keep_code(
        bytes, module, Blanking::addresses,
        [&](std::uint64_t address) { return place_name("core", address - core); }));
  };
  constexpr std::uint64_t kCore = 0xffffffff81000040;
  RC_ASSERT(kept_at(kLoadAddress, kCore) ==
            kept_at(kLoadAddress + page * 0x1000ULL, kCore + slide * 0x200000ULL));
}

}  // namespace
}  // namespace kheat::code
