// The C library's call frame information is the truth for what is inferred from its code alone.

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>

#include "bpf/arch/x86/look_ahead.h"
#include "daemon/base/files.h"
#include "daemon/helper/parse/arch/x86/frame_tracer.h"
#include "daemon/helper/parse/elf/indexer.h"
#include "daemon/helper/parse/elf/unlisted_functions.h"

namespace kheat::user {
namespace {

using namespace std::string_view_literals;

const unwind_rule& x86_rule_at(const std::vector<UnwindRow>& rows, std::uint64_t address) {
  return (std::ranges::upper_bound(rows, address, {}, &UnwindRow::address) - 1)->rule;
}

std::vector<UnwindRow> x86_guessed_rows(std::string_view code, std::uint64_t start = 0) {
  std::vector<UnwindRow> rows;
  append_guessed_rows({.start = start, .size = code.size()}, code, rows);
  return rows;
}

return_place follow_path(std::string_view code, look_ahead& path) {
  return_place found = RETURN_UNDECIDED;
  for (int i = 0; i < LOOK_AHEAD_INSTRUCTIONS && found == RETURN_UNDECIDED; ++i) {
    if (path.now.at >= code.size()) break;
    const FrameInstruction instruction = instruction_at(code, path.now.at);
    found = look_at_instruction(&path, instruction.size, &instruction.effect);
  }
  return found;
}

struct Tally {
  int all = 0;
  int right = 0;
  int wrong = 0;
};

class X86CLibrary : public testing::Test {
 protected:
  static std::string own_c_library() {
    std::string path;
    for_each_line("/proc/self/maps", [&](std::string_view line) {
      if (line.ends_with("/libc.so.6")) path = line.substr(line.find('/'));
    });
    return read_file(path).value();
  }

  // Calls `visit(address, rule)` for the instructions of an entry whose frame is found from rsp.
  template <typename Visit>
  void for_each_instruction(const FrameEntry& entry, const Visit& visit) const {
    std::vector<UnwindRow> rows;
    append_rows(entry, rows);
    const std::string_view code = file_.bytes_at(entry.start).substr(0, entry.end - entry.start);
    for (std::size_t at = 0; at < code.size();) {
      const FrameInstruction instruction = instruction_at(code, at);
      const unwind_rule& rule = x86_rule_at(rows, entry.start + at);
      if (!instruction.is_padding && rule.kind == UNWIND_REGISTER && rule.base == UNWIND_SP &&
          rule.return_register == UNWIND_PC) {
        visit(entry.start + at, rule);
      }
      at += instruction.size;
    }
  }

  const std::string bytes_ = own_c_library();
  const ElfFile file_{bytes_};
  const FrameEntries entries_{file_, nullptr};
};

TEST_F(X86CLibrary, StrippedOfSymbolsAndEntriesItsFunctionsAndFramesAreStillFound) {
  std::vector<CodeSymbol> functions;
  add_unlisted_functions(file_, {}, functions);
  std::vector<UnwindRow> rows{{0, rule_of_kind(UNWIND_UNSUPPORTED)}};
  for (const CodeSymbol& function : functions) {
    append_guessed_rows(function, file_.bytes_at(function.start).substr(0, function.size), rows);
    rows.push_back({function.start + function.size, rule_of_kind(UNWIND_UNSUPPORTED)});
  }
  Tally frames;
  Tally starts;
  for (const FrameEntry& entry : entries_.all()) {
    for_each_instruction(entry, [&](std::uint64_t address, const unwind_rule& truth) {
      const unwind_rule& rule = x86_rule_at(rows, address);
      ++frames.all;
      if (rule.kind == UNWIND_REGISTER && rule.base == UNWIND_SP) {
        ++(rule.offset == truth.offset ? frames.right : frames.wrong);
      }
      const auto after = std::ranges::upper_bound(functions, address, {}, &CodeSymbol::start);
      ++starts.all;
      if (after == functions.begin() || address - (after - 1)->start >= (after - 1)->size) return;
      if ((after - 1)->start == entry.start) ++starts.right;
      if ((after - 1)->start < entry.start) ++starts.wrong;
    });
  }
  EXPECT_GT(frames.right, frames.all * 0.93);
  EXPECT_LT(frames.wrong, frames.all * 0.001);
  EXPECT_GT(starts.right, starts.all * 0.85);
  // strcasecmp and its like run on into the next entry, and so are one function with it.
  EXPECT_LT(starts.wrong, starts.all * 0.1);
}

TEST_F(X86CLibrary, LookingAheadFindsTheReturnAddress) {
  const CodeSegment& text = file_.code_segments().at(0);
  const std::string_view code = file_.bytes_at(text.address);
  Tally returns;
  int exact_and_wrong = 0;
  for (const FrameEntry& entry : entries_.all()) {
    for_each_instruction(entry, [&](std::uint64_t address, const unwind_rule& truth) {
      if (address % 4 != 0) return;
      look_ahead path{};
      start_path(&path, address - text.address, 1 << 30, false);
      ++returns.all;
      if (follow_path(code, path) != RETURN_ON_STACK) return;
      const bool is_right = path.now.sp + 8 == truth.offset;
      ++(is_right ? returns.right : returns.wrong);
      if (!is_right && path.has_called == 0) ++exact_and_wrong;
    });
  }
  EXPECT_GT(returns.right, returns.all * 0.6);
  // After a call that does not return. The walker checks the address that it finds there.
  EXPECT_LT(returns.wrong, returns.all * 0.02);
  EXPECT_LT(exact_and_wrong, returns.all * 0.001);
}

TEST(X86Frames, ACallThatDoesNotReturnLendsItsFrameToNoOtherFunction) {
  // push %rax; call *%rdi; and then, with no gap: push %rbx; call *%rsi; pop %rbx; ret
  constexpr auto kCode = "\x50\xff\xd7\x53\xff\xd6\x5b\xc3"sv;
  std::vector<CodeSymbol> functions;
  append_traced_functions(kCode, 100, true, functions);
  ASSERT_EQ(functions.size(), 2U);
  EXPECT_EQ(std::tuple(functions[0].size, functions[1].start, functions[1].size),
            std::tuple(3U, 103U, 5U));
}

TEST(X86Frames, TheCasesOfASwitchHaveTheFrameOfItsJump) {
  // sub $40, %rsp; jmp *%rax; and then, reached by no branch: add $40, %rsp; ret
  const auto rows = x86_guessed_rows("\x48\x83\xec\x28\xff\xe0\x48\x83\xc4\x28\xc3"sv);
  EXPECT_EQ(x86_rule_at(rows, 6).offset, 48);
  EXPECT_EQ(x86_rule_at(rows, 10).offset, 8);
}

TEST(X86Frames, AFrameOfVaryingSizeIsFoundByItsFramePointerOrNotAtAll) {
  // push %rbp; mov %rsp, %rbp; sub %rdi, %rsp; nop; leave; ret
  const unwind_rule rule =
      x86_rule_at(x86_guessed_rows("\x55\x48\x89\xe5\x48\x29\xfc\x90\xc9\xc3"sv), 7);
  EXPECT_EQ(std::tuple(rule.base, rule.offset, rule.fp), std::tuple(UNWIND_FP, 16, -16));
  // sub %rdi, %rsp; 1: jmp 1b
  EXPECT_EQ(x86_rule_at(x86_guessed_rows("\x48\x29\xfc\xeb\xfe"sv), 3).kind, UNWIND_UNSUPPORTED);
}

TEST(X86Frames, AnyBytesGiveDisjointFunctionsAndRowsInsideThem) {
  EXPECT_TRUE(rc::check([] {
    const auto pieces = *rc::gen::container<std::vector<std::string>>(
        rc::gen::oneOf(rc::gen::arbitrary<std::string>(),
                       rc::gen::element<std::string>("\x55", "\x5d", "\xc3", "\xc9", "\x48\x89\xe5",
                                                     "\xff\xd0", "\xff\xe0", "\x74\x03", "\xeb\xf8",
                                                     "\x48\x83\xec\x08", "\x90")));
    std::string code;
    for (const std::string& piece : pieces) code += piece;
    std::vector<CodeSymbol> functions;
    append_traced_functions(code, 0, *rc::gen::arbitrary<bool>(), functions);
    std::uint64_t end = 0;
    for (const CodeSymbol& function : functions) {
      RC_ASSERT(function.start >= end);
      end = function.start + function.size;
      RC_ASSERT(end <= code.size());
      const auto rows = x86_guessed_rows(code.substr(function.start, function.size));
      RC_ASSERT(std::ranges::is_sorted(rows, {}, &UnwindRow::address));
    }
    look_ahead path{};
    start_path(&path, 0, 16, *rc::gen::arbitrary<bool>());
    if (follow_path(code, path) == RETURN_ON_STACK) RC_ASSERT(path.now.sp >= 0);
  }));
}

TEST(X86Frames, EveryKindOfCallLeavesAReturnAddress) {
  for (const std::string_view call :
       {"\xe8\x01\x02\x03\x04"sv, "\xff\xd0"sv, "\x41\xff\xd3"sv, "\xff\x10"sv, "\xff\x50\x08"sv,
        "\xff\x14\xc8"sv, "\xff\x54\x24\x08"sv, "\xff\x15\x01\x02\x03\x04"sv,
        "\xff\x90\x01\x02\x03\x04"sv, "\xff\x94\x24\x01\x02\x03\x04"sv,
        "\xff\x14\xc5\x01\x02\x03\x04"sv}) {
    std::uint64_t bytes = 0;
    call.copy(reinterpret_cast<char*>(&bytes) + 8 - call.size(), call.size());
    EXPECT_EQ(instruction_at(call, 0).effect.action, X86_CALLS);
    EXPECT_TRUE(x86_ends_with_call(bytes)) << std::hex << bytes;
  }
  EXPECT_FALSE(x86_ends_with_call(0xe0ff909090909090));  // jmp *%rax
}

}  // namespace
}  // namespace kheat::user
