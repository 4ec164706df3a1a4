#include "daemon/isa/leaf.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <cstring>
#include <initializer_list>
#include <string>

namespace kheat::isa {
namespace {

using namespace std::string_literals;

constexpr std::uint64_t kLeafStart = 0xffffffff81000000;
constexpr Leaf kFramed{Leaf::Kind::has_frame};
constexpr Leaf kUndecided{};

constexpr Leaf caller_in_word(std::uint8_t word) { return {Leaf::Kind::hides_caller, word}; }

CodeAt reader_of(const std::string& code) {
  return [&code](std::uint64_t address) {
    const std::uint64_t offset = address - kLeafStart;
    return offset < code.size() ? std::string_view(code).substr(offset) : std::string_view();
  };
}

Leaf x86_leaf(const std::string& code, std::size_t offset, bool in_thunk = false) {
  return examine_leaf(x86::kLeafRules, reader_of(code), kLeafStart + offset, in_thunk);
}

std::string a64(std::initializer_list<std::uint32_t> words) {
  std::string code(words.size() * 4, '\0');
  std::memcpy(code.data(), words.begin(), code.size());
  return code;
}

Leaf arm64_leaf(const std::string& code, std::size_t instruction) {
  return examine_leaf(arm64::kLeafRules, reader_of(code), kLeafStart + 4 * instruction, false);
}

TEST(X86Leaf, CallerIsHiddenOnlyOutsideTheFrame) {
  const std::string function =
      "\x0f\x1f\x44\x00\x00"  // 0: nop
      "\x55"                  // 5: push %rbp
      "\x48\x89\xe5"          // 6: mov %rsp,%rbp
      "\x53"                  // 9: push %rbx
      "\x48\x89\x45\xf0"      // 10: mov %rax,-16(%rbp)
      "\x5b"                  // 14: pop %rbx
      "\x5d"                  // 15: pop %rbp
      "\xeb\x01\xcc"          // 16: jmp to a return thunk
      "\xc3"s;                // 19: ret
  for (const int offset : {0, 5, 16, 19}) EXPECT_EQ(x86_leaf(function, offset), caller_in_word(0));
  EXPECT_EQ(x86_leaf(function, 6), caller_in_word(1));
  for (const int offset : {9, 10, 14, 15}) EXPECT_EQ(x86_leaf(function, offset), kFramed);
}

TEST(X86Leaf, FunctionWithoutAFrameIsFollowedOutOfItsLoop) {
  const std::string function =
      "\x53"          // 0: push %rbx
      "\x48\xff\xc9"  // 1: dec %rcx
      "\x74\x02"      // 4: je 8
      "\xeb\xf9"      // 6: jmp 1
      "\xf3\xa4"      // 8: rep movsb
      "\x5b\xc3"s;    // 10: pop %rbx; ret
  EXPECT_EQ(x86_leaf(function, 0), caller_in_word(0));
  EXPECT_EQ(x86_leaf(function, 6), caller_in_word(1));
  EXPECT_EQ(x86_leaf(function, 8), caller_in_word(1));
}

TEST(X86Leaf, FunctionThatGoesOnToCallHasAFrame) {
  EXPECT_EQ(x86_leaf("\x31\xff\xe8\x00\x01\x00\x00\xc3"s, 0), kFramed);
  EXPECT_EQ(x86_leaf("\x41\xff\xd3\xc3"s, 0), kFramed);
}

TEST(X86Leaf, ThunksAreSeenThrough) {
  const std::string retpoline = "\xe8\x01\x00\x00\x00\xcc\x48\x89\x04\x24\xc3"s;
  EXPECT_EQ(x86_leaf(retpoline, 0), caller_in_word(0));
  EXPECT_EQ(x86_leaf(retpoline, 6), caller_in_word(1));
  const std::string safe_return = "\xe8\x02\x00\x00\x00\x0f\x0b\x48\x8d\x64\x24\x08\xc3"s;
  EXPECT_EQ(x86_leaf(safe_return, 0), caller_in_word(0));
  EXPECT_EQ(x86_leaf(safe_return, 7), caller_in_word(1));
  EXPECT_EQ(x86_leaf("\xff\xe0\xcc"s, 0, true), caller_in_word(0));
}

TEST(X86Leaf, NothingIsClaimedOfCodeThatCannotBeFollowed) {
  for (const std::string& code : {
           "\xff\xe0"s,                  // a switch, for all that is known
           "\x48\x89\xfc\xc3"s,          // mov %rdi,%rsp
           "\x48\x8b\x27\xc3"s,          // mov (%rdi),%rsp
           "\x48\x83\xe4\xf0\xc3"s,      // and $-16,%rsp
           "\x48\x94\xc3"s,              // xchg %rax,%rsp
           "\x5c\xc3"s,                  // pop %rsp
           "\xbd\x00\x00\x00\x00\xc3"s,  // mov $0,%ebp
           "\x50\xc3"s,                  // returns to what it pushed
           "\x48\xcf\xc3"s,              // iretq
           "\xeb\xfe"s,                  // never ends
           "\x90"s,                      // cannot be read further
       }) {
    EXPECT_EQ(x86_leaf(code, 0), kUndecided) << testing::PrintToString(code);
  }
}

TEST(X86Leaf, ReturnAddressFollowsACall) {
  const std::string code = "\xe8\x00\x01\x00\x00\x41\xff\xd3\x90\x90\x90\x90\x90\x90\x90\x90"s;
  EXPECT_TRUE(x86::kLeafRules.follows_a_call(reader_of(code), kLeafStart + 5));
  EXPECT_TRUE(x86::kLeafRules.follows_a_call(reader_of(code), kLeafStart + 8));
  EXPECT_FALSE(x86::kLeafRules.follows_a_call(reader_of(code), kLeafStart + 15));
}

TEST(Arm64Leaf, CallerIsHiddenOnlyOutsideTheFrame) {
  const std::string function = a64({
      0xaa1e03e9,  // mov x9, x30
      0xd503233f,  // paciasp
      0xa9bf7bfd,  // stp x29, x30, [sp, #-16]!
      0x910003fd,  // mov x29, sp
      0x94000100,  // bl
      0x91000400,  // add x0, x0, #1
      0xa8c17bfd,  // ldp x29, x30, [sp], #16
      0xd50323bf,  // autiasp
      0xd65f03c0,  // ret
  });
  for (const int at : {0, 1, 2, 3, 7, 8}) EXPECT_EQ(arm64_leaf(function, at), caller_in_word(0));
  for (const int at : {4, 5, 6}) EXPECT_EQ(arm64_leaf(function, at), kFramed);
  EXPECT_TRUE(arm64::kLeafRules.follows_a_call(reader_of(function), kLeafStart + 20));
  EXPECT_FALSE(arm64::kLeafRules.follows_a_call(reader_of(function), kLeafStart + 24));
}

TEST(Arm64Leaf, FunctionWithoutAFrameIsFollowedOutOfItsLoop) {
  // cbz x2, +12; ldp x6, x7, [x1]; b -8; ret
  const std::string function = a64({0xb4000062, 0xa9401c26, 0x17fffffe, 0xd65f03c0});
  EXPECT_EQ(arm64_leaf(function, 1), caller_in_word(0));
}

TEST(Arm64Leaf, NothingIsClaimedOfALinkRegisterThatIsYetToBeWritten) {
  // ldr x30, [sp], #16; mov x30, x9; ldp x0, x30, [sp]; br x0; eret
  for (const std::uint32_t word :
       {0xf84107feU, 0xaa0903feU, 0xa9407be0U, 0xd61f0000U, 0xd69f03e0U}) {
    EXPECT_EQ(arm64_leaf(a64({word, 0xd65f03c0}), 0), kUndecided) << std::hex << word;
  }
}

RC_GTEST_PROP(Leaf, AnyBytesEndAndOnlyAReturnOrAPrologueHidesACaller, (const std::string& code)) {
  if (x86_leaf(code, 0).kind == Leaf::Kind::hides_caller) {
    RC_ASSERT(code.find_first_of("\xc3\x89") != std::string::npos);
  }
  RC_ASSERT(arm64_leaf(code, 0).word == 0);
}

}  // namespace
}  // namespace kheat::isa
