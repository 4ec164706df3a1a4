#include <gtest/gtest.h>

#include "daemon/base/files.h"
#include "daemon/symbols/user/processes.h"
#include "tests/unit/symbols/held_requests.h"

namespace kheat::user {
namespace {

class UserProcesses : public testing::Test {
 protected:
  static constexpr std::uint64_t kCode = 0x1000;

  static MonoTime at(int seconds) { return MonoTime(seconds * kSecond); }

  void run_program(std::uint32_t pid, int second, std::uint64_t inode = 7) {
    processes_.apply({at(second), pid, pid, Forked{1}});
    processes_.apply({at(second) + 1ns, pid, pid, Execed{}});
    processes_.apply({at(second) + 2ns, pid, pid,
                      Mapped{.start = kCode, .size = 10, .inode = inode, .path = "/p"}});
  }

  const CodeMapping* sample(std::uint32_t pid, int second) {
    const ProcessPtr process = processes_.find(pid, MonoTime{}, at(second), at(second));
    return process ? processes_.want(process, kCode, at(second), at(second)) : nullptr;
  }

  static FileFound found(WallTime modified, int changed, int second) {
    return {.stamp = {.modified = modified}, .time = at(second), .changed = at(changed)};
  }

  // Answers the oldest request with an index of its own.
  void answer_with_index(std::uint64_t digest) {
    Descriptors index;
    index.push_back(memory_file());
    write_index(index[0].get(), {});
    reader_.answer<IndexFile>(FileIndexed{.is_elf = true, .key = {0, digest}}, std::move(index));
  }

  static const FileContent* content_of(const CodeMapping* mapping) {
    return mapping->file->content_at(mapping->since);
  }

  std::uint64_t counter(const std::string& name) const {
    Health health;
    processes_.report(health);
    files_.report(health);
    return health.counters.at(name);
  }

  HeldRequests reader_;
  MappedFiles files_{reader_, "", {}};
  Processes processes_{reader_, files_};
};

TEST_F(UserProcesses, NothingIsReadUntilAProcessIsSampled) {
  run_program(5, 10);
  processes_.trim(at(11));
  EXPECT_TRUE(reader_.held.empty());
  sample(5, 12);
  sample(5, 12);
  EXPECT_EQ(reader_.held.size(), 1U);
}

TEST_F(UserProcesses, AReusedPidKeepsBothProcessesApart) {
  run_program(5, 10, 7);
  run_program(5, 20, 8);
  EXPECT_EQ(sample(5, 15)->file->id.inode, 7U);
  EXPECT_EQ(sample(5, 25)->file->id.inode, 8U);
  EXPECT_EQ(processes_.find(5, MonoTime{}, at(15), at(25)), nullptr);
}

TEST_F(UserProcesses, AProcessThatStartedUnreportedDoesNotInheritItsPidsCode) {
  run_program(5, 10);
  EXPECT_EQ(processes_.find(5, at(20), at(21), at(21))->space->at(kCode, at(21)), nullptr);
}

TEST_F(UserProcesses, AfterLostEventsAProcessIsListedAgain) {
  run_program(5, 10);
  processes_.lose(at(20), at(22));
  EXPECT_EQ(processes_.find(5, MonoTime{}, at(21), at(21)), nullptr);
  EXPECT_EQ(sample(5, 23), nullptr);
  reader_.answer<ReadMaps>(
      MapsRead{at(24), 5, {{kCode, kCode + 10, 0, {.inode = 9, .path = "/q"}}}});
  EXPECT_EQ(sample(5, 23)->file->id.inode, 9U);
  EXPECT_EQ(sample(5, 15)->file->id.inode, 7U);
}

TEST_F(UserProcesses, AProcessWithUnreportedMappingsIsListedAgainOnce) {
  run_program(5, 10);
  const ProcessPtr stale = processes_.find(5, MonoTime{}, at(15), at(15));
  processes_.advance(at(20));
  processes_.start_over(*stale->space);
  processes_.start_over(*stale->space);
  EXPECT_EQ(counter("user_processes.resets"), 1U);
  EXPECT_EQ(sample(5, 23), nullptr);
  reader_.answer<ReadMaps>(
      MapsRead{at(24), 5, {{kCode, kCode + 10, 0, {.inode = 9, .path = "/q"}}}});
  EXPECT_EQ(sample(5, 23)->file->id.inode, 9U);
  EXPECT_EQ(sample(5, 15)->file->id.inode, 7U);
}

TEST_F(UserProcesses, AFileThatChangedAfterItRanGivesThatRunNoNames) {
  run_program(5, 10);
  run_program(6, 13);
  sample(5, 11);
  reader_.answer<FindFile>(found(wall_from_ns(1), 12, 14));
  EXPECT_EQ(content_of(sample(5, 11)), nullptr);
  EXPECT_NE(content_of(sample(6, 14)), nullptr);
}

TEST_F(UserProcesses, EachRunOfAnOverwrittenFileKeepsItsOwnContent) {
  run_program(5, 10);
  sample(5, 11);
  reader_.answer<FindFile>(found(wall_from_ns(1), 1, 11));
  reader_.answer<IndexFile>(FileIndexed{});
  run_program(6, 20);
  sample(6, 21);
  reader_.answer<FindFile>(found(wall_from_ns(2), 19, 21));
  EXPECT_EQ(content_of(sample(5, 22))->stamp.modified, wall_from_ns(1));
  EXPECT_EQ(content_of(sample(6, 22))->stamp.modified, wall_from_ns(2));
}

TEST_F(UserProcesses, FilesInTwoSnapshotsWithOneIdDoNotNameEachOther) {
  run_program(5, 10);
  sample(5, 11);
  reader_.answer<FindFile>(
      FileFound{{.device = 1, .modified = wall_from_ns(1)}, at(11), at(1), true});
  answer_with_index(1);
  run_program(6, 20);
  sample(6, 21);
  reader_.answer<FindFile>(
      FileFound{{.device = 2, .modified = wall_from_ns(2)}, at(21), at(2), true});
  answer_with_index(2);
  EXPECT_EQ(content_of(sample(5, 22)), nullptr);
}

TEST_F(UserProcesses, LargeFilesOfOneSizeWaitForTheFirstOnesIndex) {
  for (std::uint32_t pid : {5, 6, 7}) {
    run_program(pid, 10, pid);
    sample(pid, 11);
  }
  for (std::uint64_t inode : {5, 6, 7}) {
    reader_.answer<FindFile>(FileFound{{.inode = inode, .size = 1U << 30U}, at(11), at(1)});
  }
  EXPECT_EQ(reader_.held.size(), 1U);
  answer_with_index(1);
  ASSERT_EQ(reader_.held.size(), 2U);
  EXPECT_EQ(std::get<IndexFile>(reader_.held.back().first).held, (std::vector<ContentKey>{{0, 1}}));
}

TEST_F(UserProcesses, APerfMapThatCannotBeReadOnIsNotTrusted) {
  processes_.apply({at(10), 5, 5, Mapped{.start = kCode, .size = 10, .path = "//anon"}});
  sample(5, 11);
  reader_.answer<ReadPerfMap>(PerfMapRead{.entries = {{kCode, 10, "old"}}});
  const Process::Jit& jit = *processes_.find(5, MonoTime{}, at(11), at(11))->jit;
  EXPECT_TRUE(jit.is_up_to_date());
  sample(5, 12);
  EXPECT_FALSE(jit.is_up_to_date());
  reader_.answer<ReadPerfMap>(Failed{"it did not answer in time"});
  EXPECT_FALSE(jit.is_up_to_date());
}

TEST_F(UserProcesses, MappingsThatPileUpAreForgottenAtABound) {
  const std::string path(4000, 'x');
  for (std::uint32_t i = 1; i <= 20'000; ++i) {
    const std::uint32_t pid = 5 + i / 1000;
    processes_.apply(
        {at(10) + Nanos(i), pid, pid, Mapped{.start = i, .size = 1, .inode = i, .path = path}});
  }
  EXPECT_EQ(counter("user_processes.resets"), 1U);
  EXPECT_LT(counter("user_files.known"), 10'000U);
  EXPECT_EQ(processes_.why_unknown(5, at(11)), Bound::process_count);
  EXPECT_EQ(processes_.why_unknown(5, at(20)), std::nullopt);
}

TEST_F(UserProcesses, LostEventsAreBlamedOnlyAroundTheLoss) {
  run_program(5, 10);
  EXPECT_EQ(processes_.why_unknown(5, at(15)), std::nullopt);
  processes_.lose(at(20), at(22));
  EXPECT_EQ(processes_.why_unknown(5, at(21)), Bound::process_records);
  EXPECT_EQ(processes_.why_unknown(5, at(30)), std::nullopt);
}

TEST_F(UserProcesses, TooManyMappingsAreBlamedForTheirOwnProcessOnly) {
  run_program(5, 10);
  run_program(6, 10);
  for (std::uint32_t i = 1; i <= AddressSpace::kMostMappings; ++i) {
    processes_.apply(
        {at(11) + Nanos(i), 5, 5, Mapped{.start = kCode + i * 16, .size = 1, .path = "//anon"}});
  }
  EXPECT_EQ(sample(5, 12), nullptr);
  EXPECT_EQ(processes_.why_unknown(5, at(12)), Bound::process_mappings);
  EXPECT_EQ(processes_.why_unknown(5, at(30)), std::nullopt);
  reader_.answer<ReadMaps>(MapsRead{.time = at(12), .task = 5, .is_partial = true});
  EXPECT_EQ(processes_.why_unknown(5, at(30)), Bound::process_mappings);
  EXPECT_EQ(processes_.why_unknown(6, at(12)), std::nullopt);
}

TEST_F(UserProcesses, AFileOverTheParsersLimitHasThatBoundUntilItIsRead) {
  run_program(5, 10);
  sample(5, 11);
  reader_.answer<FindFile>(found(wall_from_ns(1), 1, 11));
  reader_.answer<IndexFile>(Failed{.reason = "reading it took too long", .over_limit = true});
  EXPECT_EQ(content_of(sample(5, 20))->bound, Bound::file_size);
  reader_.answer<FindFile>(found(wall_from_ns(1), 1, 20));
  answer_with_index(1);
  EXPECT_EQ(content_of(sample(5, 21))->bound, std::nullopt);
}

TEST_F(UserProcesses, AnIndexThatIsDroppedWhileInUseHasTheBoundOnSymbols) {
  constexpr std::uint32_t kFiles = 2050;
  for (std::uint32_t pid = 100; pid < 100 + kFiles; ++pid) {
    run_program(pid, 10, pid);
    sample(pid, 11);
    reader_.answer<FindFile>(found(wall_from_ns(pid), 1, 11));
    answer_with_index(pid);
  }
  files_.trim(at(12));
  int hurt = 0;
  for (std::uint32_t pid = 100; pid < 100 + kFiles; ++pid) {
    if (content_of(sample(pid, 12))->bound == Bound::symbol_memory) ++hurt;
  }
  EXPECT_EQ(hurt, 2);
}

TEST_F(UserProcesses, FilesThatAllFailAreAProblemUntilOneIsRead) {
  std::vector<std::size_t> problems;
  for (std::uint32_t pid = 5; pid <= 10; ++pid) {
    run_program(pid, 10, pid);
    sample(pid, 11);
    reader_.answer<FindFile>(found(wall_from_ns(pid), 1, 11));
    reader_.answer<IndexFile>(pid < 10 ? Reply(Failed{"cannot start a parser"}) : FileIndexed{});
    Health health;
    files_.report(health);
    problems.push_back(health.problems.size());
  }
  EXPECT_EQ(problems, (std::vector<std::size_t>{0, 0, 0, 0, 1, 0}));
}

TEST_F(UserProcesses, ThousandsOfShortLivedBinariesLevelOff) {
  const std::size_t descriptors = list_directory("/proc/self/fd").size();
  std::uint32_t pid = 100;
  for (int second = 10; second < 210; ++second) {
    for (int i = 0; i < 50; ++i, ++pid) {
      run_program(pid, second, pid);
      processes_.apply({at(second) + 3ns, pid, pid, Exited{}});
      sample(pid, second + 1);
      reader_.answer<FindFile>(found(wall_from_ns(pid), second, second + 1));
      answer_with_index(pid);
    }
    processes_.trim(at(second + 1));
    files_.trim(at(second + 1));
    ASSERT_LE(counter("user_files.indexes"), 1024U);
    ASSERT_LE(counter("user_files.known"), 2048U + 10 * 50);
    ASSERT_LE(counter("user_processes.known"), 200U);
  }
  EXPECT_EQ(list_directory("/proc/self/fd").size(), descriptors);
}

TEST_F(UserProcesses, AFileThatFailsIsTriedAgainLessAndLessOften) {
  run_program(5, 10);
  std::vector<int> tried;
  for (int second = 11; second < 60; ++second) {
    sample(5, second);
    if (reader_.held.empty()) continue;
    tried.push_back(second);
    reader_.answer<FindFile>(found(wall_from_ns(1), 1, second));
    reader_.answer<IndexFile>(Failed{"out of memory"});
  }
  EXPECT_EQ(tried, (std::vector{11, 12, 16, 32}));
}

TEST_F(UserProcesses, ExitedProcessesAndTheirFilesAreForgotten) {
  for (std::uint32_t pid = 100; pid < 5100; ++pid) {
    run_program(pid, 10, pid);
    processes_.apply({at(10) + 3ns, pid, pid, Exited{}});
  }
  processes_.trim(at(11));
  EXPECT_NE(sample(100, 11), nullptr);
  reader_.held.clear();
  processes_.trim(at(30));
  files_.trim(at(30));
  EXPECT_EQ(counter("user_processes.known"), 1U);  // their parent
  EXPECT_EQ(counter("user_files.known"), 0U);
}

}  // namespace
}  // namespace kheat::user
