#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>

#include "bpf/arch/arm64/look_ahead.h"
#include "daemon/base/files.h"
#include "daemon/helper/parse/arch/arm64/frame_tracer.h"
#include "daemon/helper/parse/elf/unwind_rows.h"

namespace kheat::user {
namespace {

using Instructions = std::vector<std::uint32_t>;

constexpr std::uint32_t kPushRecord = 0xa9be7bfd;  // stp x29, x30, [sp, #-32]!
constexpr std::uint32_t kSetFp = 0x910003fd;       // mov x29, sp
constexpr std::uint32_t kPopRecord = 0xa8c27bfd;   // ldp x29, x30, [sp], #32
constexpr std::uint32_t kCall = 0x94000100;
constexpr std::uint32_t kReturn = 0xd65f03c0;

std::string_view bytes_of(const Instructions& code) {
  return {reinterpret_cast<const char*>(code.data()), code.size() * kInstructionBytes};
}

const unwind_rule& rule_at(const std::vector<UnwindRow>& rows, std::uint64_t address) {
  return std::prev(std::ranges::upper_bound(rows, address, {}, &UnwindRow::address))->rule;
}

// Calls `visit(code, rows, start)` for each function of the C library that keeps to its own stack.
template <typename Visit>
void for_each_function_of_libc(Visit visit) {
  std::string path;
  for_each_line("/proc/self/maps", [&](std::string_view line) {
    if (line.ends_with("/libc.so.6")) path = line.substr(line.find('/'));
  });
  const std::string bytes = read_file(path).value();
  const ElfFile elf(bytes);
  const FrameEntries entries(elf, nullptr);
  for (const FrameEntry& entry : entries.all()) {
    std::vector<UnwindRow> rows;
    append_rows(entry, rows);
    const bool is_plain = std::ranges::all_of(rows, [](const UnwindRow& row) {
      return row.rule.kind == UNWIND_REGISTER && row.rule.flags == 0 &&
             row.rule.return_register >= UNWIND_LR &&
             (row.rule.base == UNWIND_SP || row.rule.base == UNWIND_FP);
    });
    if (is_plain && TracedFrame::of_rule(rows.front().rule) == TracedFrame{}) {
      visit(elf.bytes_at(entry.start).substr(0, entry.end - entry.start), rows, entry.start);
    }
  }
}

TEST(Arm64Frames, TracingAgreesWithTheCompilerOnTheCLibrary) {
  int instructions = 0;
  int compared = 0;
  for_each_function_of_libc([&](std::string_view code, const auto& rows, std::uint64_t start) {
    const FrameTracer tracer(code);
    for (std::size_t at = 0; at < tracer.instructions(); ++at, ++instructions) {
      const TracedFrame frame = tracer.frame_at(at).value_or(TracedFrame{.lr = UNWIND_LOST});
      if (frame.rule().kind != UNWIND_REGISTER) continue;
      const std::uint64_t address = start + at * kInstructionBytes;
      const TracedFrame told = TracedFrame::of_rule(rule_at(rows, address));
      if (told.sp_depth && frame.sp_depth) {
        EXPECT_EQ(frame.sp_depth, told.sp_depth) << std::hex << address;
      }
      // The compiler may go on using the register after it is saved, and the slot after it is
      // loaded. But at a call, only the slot will do.
      if (a64_flow_of(instruction_at(code, at)) == A64_CALLS) {
        EXPECT_EQ(frame.lr, told.lr) << std::hex << address;
      }
      ++compared;
    }
  });
  EXPECT_GT(compared, 100000);
  EXPECT_GT(compared, instructions * 0.75);
}

// It takes a call to mean a frame record, so the few functions that call without one are left out.
TEST(Arm64Frames, LookingAheadAgreesWithTracingOnTheCLibrary) {
  int decided = 0;
  int instructions = 0;
  for_each_function_of_libc([&](std::string_view code, const auto&, std::uint64_t start) {
    const FrameTracer tracer(code);
    for (std::size_t at = 0; at < tracer.instructions(); ++at) {
      const auto& frame = tracer.frame_at(at);
      if (frame && a64_flow_of(instruction_at(code, at)) == A64_CALLS && !frame->fp_depth) return;
    }
    for (std::size_t at = 0; at < tracer.instructions(); at += 7) {
      const TracedFrame frame = tracer.frame_at(at).value_or(TracedFrame{.lr = UNWIND_LOST});
      if (frame.lr == UNWIND_LOST) continue;
      ++instructions;
      look_ahead path{.at = at * kInstructionBytes};
      return_place place = RETURN_UNDECIDED;
      for (int left = LOOK_AHEAD_INSTRUCTIONS;
           left > 0 && place == RETURN_UNDECIDED && path.at < code.size(); --left) {
        place = look_at_instruction(&path, instruction_at(code, path.at / kInstructionBytes));
      }
      if (place != RETURN_IN_LR && place != RETURN_IN_FRAME_RECORD) continue;
      ++decided;
      const bool has_record = frame.fp_depth && frame.fp == -*frame.fp_depth;
      EXPECT_EQ(place == RETURN_IN_FRAME_RECORD, has_record)
          << std::hex << start + at * kInstructionBytes;
    }
  });
  EXPECT_GT(decided, 15000);
  EXPECT_GT(decided, instructions * 0.9);
}

TEST(Arm64Frames, OnlyAFunctionThatSetsTheFramePointerHasAFrameRecord) {
  const auto flags_at_call = [](std::uint32_t second) {
    using namespace std::string_view_literals;
    const CommonEntry common{4, -8, UNWIND_LR, 0, false, false, "\x0c\x1f\x00"sv};
    std::vector<UnwindRow> rows;
    // After one instruction, the return address is signed, and x29 and x30 are at sp = CFA - 32.
    append_rows(FrameEntry{0, 12, &common, "\x41\x2d\x0e\x20\x9d\x04\x9e\x03"sv}, rows);
    refine_rows(bytes_of({kPushRecord, second, kCall}), rows);
    EXPECT_EQ(rule_at(rows, 0).return_register, UNWIND_LR);
    EXPECT_EQ(rule_at(rows, 8).return_address, -24);
    return rule_at(rows, 8).flags;
  };
  EXPECT_EQ(flags_at_call(kSetFp), UNWIND_HAS_FRAME_RECORD);
  EXPECT_EQ(flags_at_call(0xaa0003fd), 0);  // mov x29, x0
}

TEST(Arm64Frames, CodeThatEndsAnotherFunctionsFrameGetsNoRule) {
  std::vector<UnwindRow> rows;
  append_guessed_rows({.name = "label"}, bytes_of({0xd503201f, kPopRecord, kReturn}), rows);
  EXPECT_EQ(rule_at(rows, 0).kind, UNWIND_UNSUPPORTED);
}

TEST(Arm64Frames, AnyCodeGivesOrderedRowsInsideItsFunction) {
  EXPECT_TRUE(rc::check([] {
    const auto code = *rc::gen::nonEmpty(rc::gen::container<Instructions>(
        rc::gen::oneOf(rc::gen::resize(100, rc::gen::arbitrary<std::uint32_t>()),
                       rc::gen::element(kPushRecord, kSetFp, kPopRecord, kCall, kReturn,
                                        0x17fffffeU, 0xb4000060U, 0xd61f0200U))));
    std::vector<UnwindRow> guessed;
    append_guessed_rows({.start = 100}, bytes_of(code), guessed);
    std::vector<UnwindRow> refined{{100, TracedFrame{}.rule()}};
    refine_rows(bytes_of(code), refined);
    for (const auto& rows : {guessed, refined}) {
      RC_ASSERT(rows.at(0).address == 100U);
      RC_ASSERT(rows.back().address < 100 + bytes_of(code).size());
      RC_ASSERT(std::ranges::is_sorted(rows, {}, &UnwindRow::address));
    }
  }));
}

TEST(Arm64Plt, EveryFormOfStubGivesItsSlot) {
  constexpr std::uint32_t kBti = 0xd503245f;
  constexpr std::uint32_t kPage = 0xf00000f0;  // adrp x16, 0x1f000 ahead
  constexpr std::uint32_t kLoad = 0xf9400e11;  // ldr x17, [x16, #24]
  constexpr std::uint32_t kAdd = 0x91006210;
  constexpr std::uint32_t kAuthenticate = 0xd503219f;
  constexpr std::uint32_t kBranch = 0xd61f0220;
  for (const Instructions& stub :
       {Instructions{kPage, kLoad, kAdd, kBranch}, Instructions{kPage, kLoad, kBranch},
        Instructions{kBti, kPage, kLoad, kAdd, kBranch},
        Instructions{kBti, kPage, kLoad, kAdd, kAuthenticate, kBranch}}) {
    const auto found = find_plt_stubs(bytes_of(stub), 0x1620);
    ASSERT_EQ(found.size(), 1U);
    EXPECT_EQ(std::tuple(found[0].start, found[0].size, found[0].slot),
              std::tuple(0x1620U, bytes_of(stub).size(), 0x20018U));
  }
}

}  // namespace
}  // namespace kheat::user
