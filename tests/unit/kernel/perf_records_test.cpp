#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "daemon/kernel/perf/process_tree.h"
#include "daemon/kernel/perf/side_band_records.h"
#include "daemon/kernel/sampling/ring_samples.h"
#include "tests/unit/kernel/fake_root.h"

namespace kheat {
namespace {

template <typename... Fields>
std::string record_of(const Fields&... fields) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&fields), sizeof(fields)), ...);
  return bytes;
}

TEST(SideBandRecords, MappingKeepsItsFileAndTime) {
  const std::string body = record_of(10U, 11U, 0x1000UL, 0x2000UL, 0x3000UL, 8U, 1U, 77UL, 5UL, 5U,
                                     2U, "/bin/xz", 10U, 11U, 999L);
  const auto event = std::get<ProcessEvent>(*parse_side_band({PERF_RECORD_MMAP2}, body));
  const auto& mapped = std::get<Mapped>(event.what);
  EXPECT_EQ(std::tuple(event.time, event.pid, event.tid), std::tuple(mono_from_ns(999), 10U, 11U));
  EXPECT_EQ(std::tuple(mapped.start, mapped.size, mapped.file_offset, mapped.inode, mapped.path),
            std::tuple(0x1000U, 0x2000U, 0x3000U, 77U, "/bin/xz"));
}

TEST(SideBandRecords, RenamingAThreadIsNoExec) {
  const std::string body = record_of(10U, 10U, "worker1", 10U, 10U, 999L);
  EXPECT_EQ(text_of(std::get<Renamed>(*parse_side_band({PERF_RECORD_COMM}, body)).name), "worker1");
  const auto exec = parse_side_band({PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC}, body);
  EXPECT_EQ(std::get<Execed>(std::get<ProcessEvent>(*exec).what).name, "worker1");
}

RC_GTEST_PROP(SideBandRecords, ARecordOfAnyBytesIsReadWithinItself, (const std::string& body)) {
  const auto record = parse_side_band({PERF_RECORD_KSYMBOL}, body);
  RC_ASSERT(record.has_value() == (body.size() >= 16));
  if (record) RC_ASSERT(std::get<GeneratedCodeEvent>(*record).name.size() <= body.size());
}

TEST(RingSamples, CallChainIsPartedAndLossesAreCounted) {
  RingSamples samples(3);
  samples.take({PERF_RECORD_SAMPLE, PERF_RECORD_MISC_KERNEL},
               record_of(10U, 11U, 999L, 500UL, 5UL, PERF_CONTEXT_KERNEL, 0xffffffff81000010,
                         0xffffffff81000020, PERF_CONTEXT_USER, 0x400000UL));
  samples.take({PERF_RECORD_LOST}, record_of(1UL, 4UL));
  RawWindow window;
  samples.move_into(window);
  ASSERT_EQ(window.rows.size(), 1U);
  EXPECT_THAT(window.rows[0].stack.kernel,
              testing::ElementsAre(0xffffffff81000010, 0xffffffff81000020));
  EXPECT_THAT(window.rows[0].stack.user, testing::ElementsAre(0x400000));
  EXPECT_EQ(window.rows[0].context, Context::syscall);
  EXPECT_EQ(samples.counts().raw.tally.received, 5U);
  EXPECT_EQ(samples.counts().raw.tally.all_lost(), 4U);
}

TEST(ProcessTree, FollowsForksAndForgetsAnIdThatAStrangerInherits) {
  ProcessTree tree;
  tree.add_living(10, MonoTime{});
  SideBandBatch batch{.processes = {{mono_from_ns(1), 20, 20, Forked{10}},
                                    {mono_from_ns(2), 30, 30, Forked{1}},
                                    {mono_from_ns(3), 30, 30, Mapped{}},
                                    {mono_from_ns(4), 20, 20, Exited{}},
                                    {mono_from_ns(5), 20, 20, Forked{1}},
                                    {mono_from_ns(6), 20, 20, Mapped{}}},
                      .code = {{.pid = 30}}};
  tree.filter(batch);
  EXPECT_THAT(batch.processes,
              testing::ElementsAre(testing::Field(&ProcessEvent::time, mono_from_ns(1)),
                                   testing::Field(&ProcessEvent::time, mono_from_ns(4))));
  EXPECT_EQ(batch.code.at(0).pid, 0U);
}

TEST(ProcessTree, FindsDescendantsWhereTheKernelListsNoChildren) {
  const FakeRoot root;
  for (const auto& [pid, parent] : {std::pair("5", "1"), {"6", "5"}, {"7", "6"}, {"8", "1"}}) {
    root.write(std::string("/proc/") + pid + "/status", std::string("PPid:\t") + parent + "\n");
  }
  std::vector<std::uint32_t> members;
  for_each_in_tree(root.path(), 5, [&](std::uint32_t pid) { members.push_back(pid); });
  EXPECT_THAT(members, testing::ElementsAre(5, 6, 7));
}

}  // namespace
}  // namespace kheat
