#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <string>
#include <vector>

#include "daemon/helper/parse/disassembler.h"
#include "daemon/isa/arm64/instruction.h"
#include "daemon/isa/isa.h"

namespace kheat::code {
namespace {

using isa::Blanking;
using testing::ElementsAre;
using Words = std::vector<std::uint32_t>;

constexpr std::uint64_t kArm64Module = 0xffff80007a120000;
constexpr std::uint64_t kArm64Callee = kArm64Module + 0x1000;
constexpr std::uint32_t kRet = 0xd65f03c0;

std::string bytes_of(const Words& words) {
  return {reinterpret_cast<const char*>(words.data()), 4 * words.size()};
}

std::vector<std::string> arm64_listing(const Words& words,
                                       Blanking blanking = Blanking::addresses) {
  const KeptCode kept =
      isa::kArm64.keep_code(bytes_of(words), kArm64Module, blanking,
                            [](std::uint64_t at) { return at == kArm64Callee ? "callee" : ""; });
  std::vector<std::string> texts;
  for (const Instruction& each : Disassembler(true).disassemble(kept)) texts.push_back(each.text);
  return texts;
}

// These encode as the kernel does, and apart from the code under test.
std::uint32_t call(std::uint64_t from, std::uint64_t to) {
  return 0x94000000 | ((to - from) >> 2U & 0x3ffffff);
}

std::uint32_t adrp(unsigned reg, std::uint64_t from, std::uint64_t to) {
  const std::uint64_t pages = (to >> 12U) - (from >> 12U);
  return 0x90000000 | (pages & 3) << 29U | (pages >> 2U & 0x7ffff) << 5U | reg;
}

std::uint32_t add_low_bits(unsigned reg, std::uint64_t address) {
  return 0x91000000 | (address & 0xfff) << 10U | reg << 5U | reg;
}

std::uint32_t wide_move(std::uint32_t opcode, std::uint64_t value, unsigned shift) {
  return opcode | shift / 16 << 21U | (value >> shift & 0xffff) << 5U | 10;
}
std::uint32_t movn(std::uint64_t value, unsigned shift) {
  return wide_move(0x92800000, ~value, shift);
}
std::uint32_t movz(std::uint64_t value, unsigned shift) {
  return wide_move(0xd2800000, value, shift);
}
std::uint32_t movk(std::uint64_t value, unsigned shift) {
  return wide_move(0xf2800000, value, shift);
}

TEST(Arm64Code, CallsAreNamedAndJumpsWithinStay) {
  EXPECT_THAT(
      arm64_listing({0x94000400, 0x54ffffe1, 0x34ffffc1, 0xb708ffa2, 0x140007fc, 0x10ffffbe, kRet}),
      ElementsAre("bl <callee>", "b.ne 0x0", "cbz w1, 0x0", "tbnz x2, #0x21, <address>",
                  "b <address>", "adr x30, 0x8", "ret"));
}

TEST(Arm64Code, PageAndOffsetAreNamedTogether) {
  constexpr std::uint32_t kMoveX2ToX1 = 0xaa0203e1;
  constexpr std::uint32_t kLoadByX3 = 0xf9400c63;
  EXPECT_THAT(arm64_listing({adrp(0, kArm64Module, kArm64Callee), kMoveX2ToX1,
                             add_low_bits(0, kArm64Callee), adrp(3, kArm64Module, kArm64Callee),
                             kLoadByX3}),
              ElementsAre("adrp x0, <callee>", "mov x1, x2", "add x0, x0, :lo12:<callee>",
                          "adrp x3, <address>", "ldr x3, [x3, #0x18]"));
}

TEST(Arm64Code, OffsetOfAnotherValueGivesNoName) {
  constexpr std::uint32_t kMoveX5ToX0 = 0xaa0503e0;
  for (const std::uint32_t between : {kMoveX5ToX0, kRet}) {
    EXPECT_THAT(arm64_listing(
                    {adrp(0, kArm64Module, kArm64Callee), between, add_low_bits(0, kArm64Callee)}),
                ElementsAre("adrp x0, <address>", testing::_, "add x0, x0, #0"));
  }
}

TEST(Arm64Code, AddressThatMovesBuildIsBlanked) {
  EXPECT_THAT(
      arm64_listing({movn(kArm64Callee, 0), movk(kArm64Callee, 16), movk(kArm64Callee, 32)}),
      ElementsAre("movn x10, <callee>", "movk x10, <callee>, lsl #16",
                  "movk x10, <callee>, lsl #32"));
}

TEST(Arm64Code, ConstantsStayUnlessTheJitIsHardened) {
  const Words constants{0x5297dde0, 0x72bbd5a0, 0x9281ffe1};
  EXPECT_THAT(arm64_listing(constants),
              ElementsAre("mov w0, #0xbeef", "movk w0, #0xdead, lsl #16", "mov x1, #-0x1000"));
  EXPECT_THAT(arm64_listing(constants, Blanking::constants),
              ElementsAre("movz w0, <address>", "movk w0, <address>, lsl #16", "mov x1, #-0x1000"));
}

TEST(Arm64Code, DataIsBlankedAndLeftOffTheEnd) {
  constexpr std::uint32_t kLoadWhatFollowsNext = 0x5800004a;
  EXPECT_THAT(arm64_listing({kLoadWhatFollowsNext, kRet, 0x11223344, 0x00007dfe, kRet}),
              ElementsAre("ldr x10, 0x8", "ret", ".word <address>", ".word <address>", "ret"));
  EXPECT_THAT(arm64_listing({kLoadWhatFollowsNext, kRet, 0x80123450, 0xffff8000}),
              ElementsAre("ldr x10, <address>", "ret"));
  // ftrace's pointer for the next function, without and with a memory tag.
  EXPECT_THAT(arm64_listing({kRet, 0x80123450, 0xffff8000}), ElementsAre("ret"));
  EXPECT_THAT(arm64_listing({kRet, 0x80123450, 0xf2ff0000}), ElementsAre("ret"));
}

TEST(Arm64Code, AtomicsAndPointerAuthenticationAreDecoded) {
  EXPECT_THAT(arm64_listing({0xf8e10062, 0xb82103ff, 0x38618062, 0x88e07c41, 0x4860fc82, 0xf8bfc020,
                             0xd503233f, 0xd503245f}),
              ElementsAre("ldaddal x1, x2, [x3]", "stadd w1, [sp]", "swplb w1, w2, [x3]",
                          "casa w0, w1, [x2]", "caspal x0, x1, x2, x3, [x4]", "ldapr x0, [x1]",
                          "paciasp", "bti c"));
}

TEST(Arm64Code, WordThatIsNoInstructionIsShownAsItIs) {
  EXPECT_THAT(arm64_listing({0x03ffffff, kRet}), ElementsAre(".inst 0x03ffffff", "ret"));
}

RC_GTEST_PROP(Arm64Code, StubOfAModuleLeadsToItsFunction, (std::int32_t distance)) {
  const std::uint64_t target = kArm64Module + static_cast<std::uint64_t>(distance);
  Words stub{adrp(16, kArm64Callee + 12, target), add_low_bits(16, target), 0xd61f0200};
  RC_ASSERT(isa::kArm64.target_of_stub(bytes_of(stub), kArm64Callee + 12) == target);
  stub.back() = kRet;
  RC_ASSERT(!isa::kArm64.target_of_stub(bytes_of(stub), kArm64Callee + 12));
}

RC_GTEST_PROP(Arm64Code, IsTheSameWhereverTheKernelLies,
              (std::uint16_t slide, std::uint8_t page, std::uint32_t heap)) {
  const auto kept_at = [](std::uint64_t module, std::uint64_t core, std::uint64_t map) {
    const auto low = static_cast<std::uint32_t>(core);
    const auto high = static_cast<std::uint32_t>(core >> 32U);
    const std::uint64_t tagged = map & 0xf5ffffffffffffff;
    const Words words{
        call(module, core), adrp(1, module + 4, core), add_low_bits(1, core),
        adrp(2, module + 12, core),
        // As the BPF JIT loads a helper and a map, and as the kernel patches a constant.
        movn(core, 0), movk(core, 16), movk(core, 32), movn(map, 32), movk(map, 16), movk(map, 0),
        movz(tagged, 0), movk(tagged, 16), movk(tagged, 32), movk(tagged, 48), kRet, low, high,
        kRet, low, high};
    return isa::kArm64.keep_code(
        bytes_of(words), module, Blanking::addresses,
        [&](std::uint64_t address) { return address == core ? "core" : ""; });
  };
  const std::uint64_t moved = std::uint64_t{slide} << 21U;
  constexpr std::uint64_t kCore = 0xffff800080010040;
  constexpr std::uint64_t kHeap = 0xffff000000000000;
  RC_ASSERT(kept_at(kArm64Module, kCore, kHeap + 0x1234) ==
            kept_at(kArm64Module + moved + page * 0x1000ULL, kCore + moved, kHeap + heap * 64ULL));
}

RC_GTEST_PROP(Arm64Code, AnyWordsAreListedOneByOneAndChangeOnlyAtReferences, ()) {
  const auto words =
      *rc::gen::container<Words>(rc::gen::resize(100, rc::gen::arbitrary<std::uint32_t>()));
  const auto blanking =
      *rc::gen::element(Blanking::branches, Blanking::addresses, Blanking::constants);
  const KeptCode kept = isa::kArm64.keep_code(bytes_of(words) + "\1", kArm64Module, blanking,
                                              [](std::uint64_t) { return "name"; });
  Words restored = isa::arm64::words_of(kept.bytes);
  RC_ASSERT(restored.size() <= words.size());
  RC_ASSERT(Disassembler(false).disassemble(kept).size() == restored.size());
  for (const Reference& reference : kept.references) {
    restored.at(reference.at / 4) = words[reference.at / 4];
  }
  RC_ASSERT(std::equal(restored.begin(), restored.end(), words.begin()));
}

}  // namespace
}  // namespace kheat::code
