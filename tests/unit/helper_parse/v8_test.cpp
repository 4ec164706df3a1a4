#include <fcntl.h>
#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>
#include <unistd.h>

#include <cstring>
#include <deque>

#include "common/text.h"
#include "daemon/helper/parse/runtimes/v8/builtins.h"
#include "daemon/helper/parse/runtimes/v8/functions.h"
#include "daemon/helper/parse/runtimes/v8/position_tables.h"

namespace kheat::user::v8 {
namespace {

using testing::ElementsAre;

std::string bytes_in_hex(std::string_view hex) {
  std::string bytes;
  for (const std::string_view word : split_words(hex)) {
    bytes += static_cast<char>(parse_integer<std::uint8_t>(word, 16).value());
  }
  return bytes;
}

// Where the return address is before each instruction, by DWARF's numbers: 7 is rsp, and 6 is rbp.
std::vector<std::string> returns_in(std::string_view hex) {
  std::vector<UnwindRow> rows;
  trace_builtin(0, bytes_in_hex(hex), rows);
  std::vector<std::string> places;
  for (const auto& [address, rule] : rows) {
    if (rule.kind == UNWIND_UNSUPPORTED) {
      places.emplace_back("?");
    } else if (rule.return_register != UNWIND_PC) {
      places.push_back("r" + std::to_string(rule.return_register));
    } else {
      places.push_back(std::to_string(rule.offset - 8) + "(r" + std::to_string(rule.base) + ")");
    }
  }
  return places;
}

#if defined(__x86_64__)

TEST(V8Builtins, OnlyTheSlowPathHasAFrame) {
  // jne slow; ret; slow: push %rbp; mov %rsp, %rbp; push $0x24; leave; ret
  EXPECT_THAT(returns_in("75 01 c3 55 48 89 e5 6a 24 c9 c3"),
              ElementsAre("0(r7)", "0(r7)", "0(r7)", "8(r7)", "8(r6)", "8(r6)", "0(r7)"));
}

TEST(V8Builtins, AReturnAddressIsFollowedIntoARegisterAndBack) {
  // pop %r10; push %rax; push %r10; ret
  EXPECT_THAT(returns_in("41 5a 50 41 52 c3"), ElementsAre("0(r7)", "r10", "r10", "0(r7)"));
}

TEST(V8Builtins, ATailCallMovesTheReturnAddressOverItsArguments) {
  // push %rbp; mov %rsp, %rbp; push $0x24; sub $8, %rsp; mov (%rbp), %rbp; add $24, %rsp;
  // push %rdx; push 8(%rsp); jmp *%rcx
  EXPECT_THAT(
      returns_in("55 48 89 e5 6a 24 48 83 ec 08 48 8b 6d 00 48 83 c4 18 52 ff 74 24 08 ff e1"),
      ElementsAre("0(r7)", "8(r7)", "8(r6)", "8(r6)", "8(r6)", "24(r7)", "0(r7)", "8(r7)",
                  "0(r7)"));
}

TEST(V8Builtins, ArgumentsAreCopiedFromWhereTheStackWas) {
  // mov %rsp, %r8; sub %r10, %rsp; copy: nop; jl copy; ret
  EXPECT_THAT(returns_in("49 89 e0 49 2b e2 90 7c fd c3"),
              ElementsAre("0(r7)", "0(r7)", "0(r8)", "0(r8)", "0(r7)"));
}

TEST(V8Builtins, ACallThatNeverReturnsLeavesNoFrameBehind) {
  // jae on; push %rbp; mov %rsp, %rbp; call *%rax; on: ret
  EXPECT_EQ(returns_in("73 06 55 48 89 e5 ff d0 c3").back(), "0(r7)");
}

TEST(V8Builtins, OneThatTakesDownAFrameWasEnteredInIt) {
  // nop; mov %rbp, %rsp; pop %rbp; ret
  EXPECT_THAT(returns_in("90 48 89 ec 5d c3"), ElementsAre("8(r6)", "8(r6)", "8(r6)", "0(r7)"));
}

TEST(V8Builtins, ARealignedStackWithoutAFrameIsNotGuessedAt) {
  // and $-16, %rsp; call *%rax; ret
  EXPECT_THAT(returns_in("48 83 e4 f0 ff d0 c3"), ElementsAre("0(r7)", "?", "?"));
}

#endif

RC_GTEST_PROP(V8Builtins, AnyCodeGivesRowsInOrder, (const std::vector<std::uint8_t>& picks)) {
  const auto pieces = std::to_array<std::string_view>(
      {"55", "5d", "48 89 e5", "c9", "41 5a", "41 52", "ff 34 24", "48 83 c4 08", "49 89 e0",
       "49 2b e2", "75 fa", "eb 03", "ff d0", "48 8b 6d 00", "4c 8b 14 24", "4c 89 54 24 08",
       "c3"});
  std::string hex;
  for (const std::uint8_t pick : picks) hex += std::string(pieces.at(pick % pieces.size())) + " ";
  RC_ASSERT(returns_in(hex).size() == picks.size());
}

TEST(V8Tables, PositionsHaveOffsetsFromTheFunctionsEntry) {
  // An expression at -1, a statement 5 bytes on, and one in the first inlined call.
  EXPECT_THAT(source_positions(bytes_in_hex("01 2c 0a 08 02 80 80 80 80 10")),
              ElementsAre(PositionEntry{-1, {10, -1}}, PositionEntry{4, {12, -1}},
                          PositionEntry{5, {12, 0}}));
  EXPECT_THROW(source_positions(bytes_in_hex("01 80")), BadMemory);
}

TEST(V8Tables, BaselineCodeFollowsBytecodeWithItsPrefixes) {
  const std::array<std::uint8_t, 12> sizes{1, 1, 1, 2, 1, 1, 1, 3, 1, 1, 1, 5};
  const std::string bytecode = bytes_in_hex("03 09 00 03 09 09 02");
  EXPECT_THAT(baseline_offsets(bytes_in_hex("14 04 80 01 02"), bytecode, sizes),
              ElementsAre(BaselineEntry{20, 0}, BaselineEntry{24, 2}, BaselineEntry{152, 6}));
  EXPECT_THROW(baseline_offsets(bytes_in_hex("14 04 02"), bytecode, sizes), BadMemory);
}

TEST(V8Tables, ARecordRepeatsFramesOfAnEarlierOne) {
  const TranslationFormat& format = find_version(13, 6)->translations;
  // The first has two frames with a value between them. The second repeats two operations.
  const std::string records = bytes_in_hex(
      "0e 00 04 04 01 0a 00 00 00 25 01 06 02 00 00 "
      "0e 0f 04 04 2f 01 03 04 00 00");
  EXPECT_THAT(translated_frames(records, 0, format),
              ElementsAre(TranslatedFrame{5, 0}, TranslatedFrame{3, 1}));
  EXPECT_THAT(translated_frames(records, 15, format),
              ElementsAre(TranslatedFrame{5, 0}, TranslatedFrame{-1, 2}));
  EXPECT_THROW(translated_frames(records, 4, format), BadMemory);
}

TEST(V8Tables, OnlyCallsThatCanStopHaveFrames) {
  const std::string table = bytes_in_hex(
      "00 00 00 00 02 00 00 00 91 00 00 00 00 00 00 00 "
      "10 00 00 00 20 03 61 00");
  EXPECT_THAT(maglev_calls(table, find_version(13, 6)->translations),
              ElementsAre(MaglevCall{0x20, 0x60, 2}));
}

RC_GTEST_PROP(V8Tables, AnyBytesAreDecodedOrRefused, (const std::vector<std::uint8_t>& any)) {
  const std::string bytes(any.begin(), any.end());
  const TranslationFormat& format = find_version(13, 6)->translations;
  const std::vector<std::function<std::size_t()>> decoders{
      [&] { return source_positions(bytes).size(); },
      [&] { return baseline_offsets(bytes, bytes, any).size(); },
      [&] { return maglev_calls(bytes, format).size(); },
      [&] { return translated_frames(std::string("\x0e\0", 2) + bytes, 0, format).size(); }};
  for (const auto& decode : decoders) {
    try {
      RC_ASSERT(decode() <= 2 * bytes.size());
    } catch (const BadMemory&) {
      RC_TAG("refused");
    }
  }
}

RC_GTEST_PROP(V8Lines, EveryBreakCountsOnceWhereverABlockEnds,
              (const std::vector<std::uint8_t>& picks)) {
  const auto pieces = std::to_array<std::u16string_view>({u"a", u"\n", u"\r\n", u"\rb", u"\u2028"});
  std::u16string source(ScriptLines::kBlockSize - picks.size() / 2, u'a');
  std::vector<std::uint32_t> starts;
  for (const std::uint8_t pick : picks) {
    const std::u16string_view piece = pieces.at(pick % pieces.size());
    source += piece;
    if (piece != u"a") starts.push_back(source.size() - (piece == u"\rb" ? 1 : 0));
  }
  ScriptLines::Counts counts;
  const auto read = [&](std::uint32_t from, std::uint32_t to) {
    return source.substr(from, to - from);
  };
  ScriptLines lines(source.size(), read, counts);
  for (std::uint32_t line = 0; line < starts.size(); ++line) {
    RC_ASSERT(lines.line_at(starts[line] - 1) == line);
    RC_ASSERT(lines.line_at(starts[line]) == line + 1);
  }
}

TEST(V8Lines, ALargeScriptIsCountedOnceForAllRequests) {
  constexpr std::uint32_t kSize = 100 * ScriptLines::kBlockSize;
  int reads = 0;
  const auto read = [&](std::uint32_t from, std::uint32_t to) {
    ++reads;
    return std::u16string(to - from, u'\n');
  };
  LineCounts first("");
  EXPECT_EQ(ScriptLines(kSize, read, first.of(7)).line_at(kSize - 1), kSize - 1);
  LineCounts second(first.saved());
  reads = 0;
  EXPECT_EQ(ScriptLines(kSize, read, second.of(7)).line_at(kSize - 9), kSize - 9);
  EXPECT_EQ(reads, 1);
}

// Strings as V8 lays them out, in this process's own memory.
class V8Heap : public testing::Test {
 protected:
  void TearDown() override { ::close(fd_); }

  Tagged object(std::vector<std::uint64_t> words) {
    return reinterpret_cast<Tagged>(objects_.emplace_back(std::move(words)).data()) + V8_TAG;
  }

  Tagged string(std::uint64_t type, std::uint64_t length, Tagged first, Tagged second = 0) {
    return object({object({0, type << 32U}), length << 32U, first, second});
  }

  Tagged flat(const char (&text)[9]) {
    Tagged characters = 0;
    std::memcpy(&characters, text, sizeof characters);
    return string(0x28, 8, characters);
  }

  static std::uint64_t& word_of(Tagged object, std::size_t index) {
    return reinterpret_cast<std::uint64_t*>(object - V8_TAG)[index];  // NOLINT
  }

  int fd_ = ::open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
  ProcessMemory memory_{fd_};
  Heap heap_{memory_};
  std::deque<std::vector<std::uint64_t>> objects_;
};

TEST_F(V8Heap, ReadsStringsOfEveryShape) {
  const Tagged wide = string(0x20, 4, 0xd800'dfb7'd842'00f6);
  const Tagged slice = string(0x2b, 3, flat("abcdefgh"), 2ULL << 32U);
  const Tagged external = string(0x2a, 2, 0, reinterpret_cast<Tagged>("xy"));
  const Tagged all = string(0x21, 9, string(0x21, 5, slice, string(0x25, 2, external)), wide);
  EXPECT_EQ(heap_.text(all), "cdexy\u00f6\U00020bb7");  // without the lone surrogate
}

TEST_F(V8Heap, NoticesAStringThatMovedWhileItWasRead) {
  const Tagged holder = object({0, flat("function")});
  EXPECT_EQ(heap_.text(heap_.field(holder, 8)), "function");
  heap_.expect_unchanged();
  word_of(holder, 1) = flat("function");
  EXPECT_THROW(heap_.expect_unchanged(), BadMemory);
}

TEST_F(V8Heap, ReadsAStringThatIsBeingMoved) {
  const Tagged old = flat("function");
  word_of(old, 0) = flat("function") - V8_TAG;
  EXPECT_EQ(heap_.text(old), "function");
}

TEST_F(V8Heap, RefusesAStringThatContainsItself) {
  const Tagged loop = string(0x25, 1, 0);
  word_of(loop, 2) = loop;
  EXPECT_THROW(heap_.text(loop), BadMemory);
}

}  // namespace
}  // namespace kheat::user::v8
