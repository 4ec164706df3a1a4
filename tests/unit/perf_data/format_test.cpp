#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>
#include <zstd.h>

#include <algorithm>

#include "daemon/base/byte_reader.h"
#include "daemon/perf_data/naming/stack_walker.h"
#include "daemon/store/recording/writer.h"
#include "tests/unit/perf_data/made_file.h"

namespace kheat::perf {
namespace {

using testing::HasSubstr;

constexpr std::uint64_t kProgram = 0x400000;

MadeFile running_program() { return MadeFile().event().map(7, kProgram, 0x100000, "/bin/app"); }

std::string refusal_of(const std::string& bytes) {
  try {
    read_back(bytes);
  } catch (const Error& error) {
    return error.describe();
  }
  return {};
}

RC_GTEST_PROP(RecordOrder, GivesEveryRecordByTimeWhateverTheDisorder, ()) {
  // Each is large, so that they span several stretches.
  const auto times =
      *rc::gen::scale(0.4, rc::gen::container<std::vector<int>>(rc::gen::inRange(1, 30)));
  MadeFile made;
  made.event();
  std::vector<std::pair<std::int64_t, std::uint32_t>> expected;
  for (const int time : times) {
    const auto number = static_cast<std::uint32_t>(expected.size());
    made.side_band(PERF_RECORD_COMM, 0, packed(number) + std::string(40'004, 'x'), time);
    expected.emplace_back(time, number);
  }
  std::ranges::sort(expected);
  PerfFile file(StoredFile(made.bytes()).path, false);
  RecordOrder order(file);
  order.survey([](const Record& /*record*/) {});
  decltype(expected) seen;
  order.replay([&](const Record& record) {
    seen.emplace_back(record.time, ByteReader(record.body).read<std::uint32_t>());
  });
  RC_ASSERT(seen == expected);
}

RC_GTEST_PROP(PerfData, CompressedRecordsMayBeSplitAnywhere, (bool is_aligned)) {
  MadeFile inner = running_program();
  for (int i = 0; i < 50; ++i) inner.sample({.user = {kProgram + i % 2}, .time = kStart + i});
  std::string stream(ZSTD_compressBound(inner.records().size()), '\0');
  stream.resize(ZSTD_compress(stream.data(), stream.size(), inner.records().data(),
                              inner.records().size(), 1));
  MadeFile outer;
  for (std::size_t at = 0; at < stream.size();) {
    const std::string piece = stream.substr(at, *rc::gen::inRange(1, 100));
    outer.add(is_aligned
                  ? record_of(kAlignedCompressedRecord, 0, packed(piece.size()) + padded(piece))
                  : record_of(kCompressedRecord, 0, piece));
    at += piece.size();
  }
  RC_ASSERT(stacks_in(read_back(outer.bytes())) == stacks_in(read_back(inner.bytes())));
}

RC_GTEST_PROP(PerfData, ADamagedFileIsReadOrRefusedAndNothingElse, (bool salvage)) {
  MadeFile made = running_program();
  made.event({.type = PERF_TYPE_HARDWARE}).core().map(kNoTask, kModuleText, 0x4000, "[nat]");
  made.task(PERF_RECORD_FORK, 8, 7, kStart).exec(8, "rmmod", kStart + 1);
  made.sample({.kernel = {kModuleText, kText + 9}, .user = {kProgram}, .time = kStart + 2});
  made.sample({.user = {kProgram, kProgram + 9}, .pid = 8, .id = 2});
  std::string bytes = made.bytes();
  for (int changes = *rc::gen::inRange(1, 4); changes > 0; --changes) {
    bytes[*rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, bytes.size()))] =
        *rc::gen::arbitrary<char>();
  }
  bytes.resize(bytes.size() - *rc::gen::inRange(0, 2) * *rc::gen::inRange(0, 100));
  try {
    std::uint64_t samples = 0;
    for (const auto& stack : stacks_in(read_back(bytes, {.root = "/nonexistent"}, salvage))) {
      samples += stack.second;
    }
    RC_ASSERT(samples <= 2U);
  } catch (const Error& error) {
    RC_ASSERT(!error.cause().empty());
  }
}

RC_GTEST_PROP(UnwindTable, GarbageGivesARuleWithoutAStrayRead,
              (const std::vector<std::uint8_t>& words, std::uint16_t offset)) {
  std::string table;
  for (const std::uint32_t word : words) table += packed(word % 8);
  RC_ASSERT(rule_in_table(table, offset).offset < 8);
}

TEST(PerfData, ARefusalSaysWhatTheFileIs) {
  const std::string whole = running_program().sample({.user = {kProgram}}).bytes();
  EXPECT_EQ(refusal_of(whole), "");
  EXPECT_THAT(refusal_of(whole.substr(0, whole.size() - 4)),
              HasSubstr("cut short, inside the record"));
  EXPECT_THAT(refusal_of(whole.substr(0, whole.size() - 4)), HasSubstr("--salvage"));
  EXPECT_THAT(refusal_of(whole.substr(0, 12)), HasSubstr("cut short, inside its header"));
  EXPECT_THAT(refusal_of(whole + std::string(64, '\0')), HasSubstr("impossible header"));
  EXPECT_THAT(refusal_of("2ELIFREP" + whole.substr(8)), HasSubstr("big-endian"));
  EXPECT_THAT(refusal_of(running_program().bytes()), HasSubstr("no samples"));
  EXPECT_THAT(refusal_of(running_program()
                             .sample({.user = {kProgram}})
                             .sample({.user = {kProgram}, .time = (400 * kDay).count()})
                             .bytes()),
              HasSubstr("limit of a year"));
}

TEST(PerfData, ASampleThatIsWrittenBeforeItsMappingGetsThatMapping) {
  MadeFile made = running_program();
  made.sample({.user = {kProgram + 1}, .time = kStart + 20});
  made.sample({.user = {kProgram + 1}, .time = kStart});
  made.map(7, kProgram, 0x1000, "/lib/plugin", kStart + 10);
  EXPECT_EQ(stacks_in(read_back(made.bytes())),
            (Counts{{"[truncated];app+0x1", 1}, {"[truncated];plugin+0x1", 1}}));
}

TEST(PerfData, AForkInheritsMappingsAndAnExecOrANewProcessDoesNot) {
  MadeFile made = running_program();
  made.task(PERF_RECORD_FORK, 8, 7, kStart).task(PERF_RECORD_FORK, 9, 7, kStart);
  made.sample({.user = {kProgram + 1}, .time = kStart + 1, .pid = 8});
  made.exec(8, "other", kStart + 2).sample({.user = {kProgram + 1}, .time = kStart + 3, .pid = 8});
  made.task(PERF_RECORD_EXIT, 9, 7, kStart + 4).task(PERF_RECORD_FORK, 9, 8, kStart + 5);
  made.sample({.user = {kProgram + 1}, .time = kStart + 6, .pid = 9});
  const auto windows = read_back(made.bytes());
  EXPECT_EQ(stacks_in(windows), (Counts{{"[truncated];app+0x1", 1}, {"[truncated];[unknown]", 2}}));
  EXPECT_EQ(hurt_by(Bound::perf_mapping_absent, windows), 2);
}

TEST(PerfData, DeferredUserFramesJoinTheSamplesWithTheirCookie) {
  MadeFile made = running_program();
  made.core().sample({.kernel = {kText + 1, kDeferredUserContext, 41}});
  made.sample({.kernel = {kText + 2, kDeferredUserContext, 42}, .time = kStart + 1});
  made.side_band(kDeferredChainRecord, 0, packed(42UL, 2UL, kProgram + 1, kProgram + 9),
                 kStart + 2);
  made.sample({.kernel = {kText + 3, kDeferredUserContext, 43}, .time = kStart + 3});
  EXPECT_EQ(
      stacks_in(read_back(made.bytes())),
      (Counts{
          {"vmlinux+0x1", 1}, {"[truncated];app+0x9;app+0x1;vmlinux+0x2", 1}, {"vmlinux+0x3", 1}}));
}

TEST(PerfData, TheProcessorsCallStackGivesTheCallers) {
  MadeFile made;
  made.event({.sample_type = PERF_SAMPLE_BRANCH_STACK,
              .branch_sample_type = PERF_SAMPLE_BRANCH_CALL_STACK | PERF_SAMPLE_BRANCH_HW_INDEX});
  made.map(7, kProgram, 0x1000, "/bin/app");
  made.sample({.user = {kProgram + 1, 0xbad},
               .tail = packed(2UL, 0UL, kProgram + 0x10, 0UL, 0UL, kProgram + 0x20, 0UL, 0UL)});
  EXPECT_EQ(stacks_in(read_back(made.bytes())),
            (Counts{{"[truncated];app+0x21;app+0x11;app+0x1", 1}}));
}

TEST(PerfData, AChainOfArm64ShowsWhereTheLinkRegistersCallerMayBeMissing) {
  MadeFile made("6.1.0", "aarch64");
  made.event().map(7, kProgram, 0x1000, "/bin/app").sample({.user = {kProgram + 4, kProgram + 16}});
  EXPECT_EQ(stacks_in(read_back(made.bytes())),
            (Counts{{"[truncated];app+0x10;[truncated];app+0x4", 1}}));
}

TEST(PerfData, CyclesOfTwoKindsOfCoreAreOneCpuTimeAtTheSpeedThatTheSamplesShow) {
  MadeFile made;
  made.event({.config = 4ULL << 32U}).event({.config = 8ULL << 32U});
  for (int i = 0; i < 100; ++i) {
    made.sample({.user = {1}, .time = kStart + i * 1000L, .period = 3000, .id = i < 60 ? 1U : 2U});
  }
  const auto windows = read_back(made.bytes());
  ASSERT_EQ(windows.size(), 1);
  ASSERT_EQ(windows[0]->rows.size(), 1);
  EXPECT_EQ(windows[0]->rows[0].weight.cycles, 300'000);
  EXPECT_NEAR(windows[0]->rows[0].weight.value, 100'000, 500);
  ASSERT_EQ(windows[0]->tables.size(), 2);
  EXPECT_EQ(windows[0]->tables[1].occurrences(), 40);
}

TEST(PerfData, MoreRowsInASecondThanAWindowHoldsStayApartAlsoInACopy) {
  constexpr std::uint64_t kFunctions = kTiers[0].rows + 100;
  MadeFile made = running_program();
  made.event({.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_PAGE_FAULTS});
  for (std::uint64_t i = 0; i < kFunctions; ++i) made.sample({.user = {kProgram + i}});
  for (std::uint64_t i = 0; i < 9000; ++i) made.sample({.user = {kProgram + i}, .id = 2});

  RecordingWriter writer({}, [](BlobId /*id*/) { return std::nullopt; });
  for (const WindowPtr& window : read_back(made.bytes())) writer.add(window, {});
  writer.end_block();
  UniqueFd copy = memory_file();
  write_all(copy.get(), writer.take() + writer.ending());
  std::uint64_t rows = 0;
  std::uint64_t faults = 0;
  std::uint64_t hurt = 0;
  for (const WindowPtr& window : windows_in(std::move(copy))) {
    rows += window->rows.size();
    faults += window->tables.at(0).rows.size();
    for (const auto& bound : window->tables[0].bounds) hurt += bound.second;
  }
  EXPECT_EQ(rows, kFunctions);
  EXPECT_EQ(faults, 9000);
  EXPECT_EQ(hurt, 9000) << "each lacks its build-id";
}

}  // namespace
}  // namespace kheat::perf
