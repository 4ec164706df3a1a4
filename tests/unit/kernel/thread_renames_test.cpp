#include "daemon/kernel/sampling/thread_renames.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

namespace kheat {
namespace {

using testing::ElementsAre;

// What thread 11 of process 10 is called at each of these times, having borrowed "now".
std::vector<std::string> names_at(const SideBandBatch& batch, const std::vector<MonoTime>& times) {
  std::vector<RawRow> rows;
  rows.reserve(times.size());
  for (const MonoTime time : times) {
    rows.push_back({.thread = {{10}, 11, 0, to_task_name("now"), to_task_name("now")},
                    .stack = {.span = {time, time}},
                    .names_are_borrowed = true});
  }
  ThreadRenames renames;
  renames.take(batch);
  renames.correct(rows);
  std::vector<std::string> names;
  names.reserve(rows.size());
  for (const RawRow& row : rows) {
    names.push_back(std::string(text_of(row.thread.process_name)) + "/" +
                    std::string(text_of(row.thread.name)));
  }
  return names;
}

TEST(ThreadRenames, ASampleNeverGetsALaterName) {
  const SideBandBatch batch{.renames = {{mono_from_ns(100), 11, to_task_name("first")},
                                        {mono_from_ns(150), 12, to_task_name("other")},
                                        {mono_from_ns(200), 11, to_task_name("second")}}};
  EXPECT_THAT(names_at(batch, {mono_from_ns(99), mono_from_ns(160), mono_from_ns(201)}),
              ElementsAre("now/[unknown]", "now/first", "now/second"));
}

TEST(ThreadRenames, AnExecRenamesTheProcess) {
  EXPECT_THAT(names_at({.processes = {{mono_from_ns(100), 10, 10, Execed{"xz"}}}},
                       {mono_from_ns(99), mono_from_ns(101)}),
              ElementsAre("[unknown]/now", "xz/now"));
}

TEST(ThreadRenames, LostRecordsMayHaveHeldARename) {
  EXPECT_THAT(names_at({.processes_lost_since = mono_from_ns(50)}, {mono_from_ns(99)}),
              ElementsAre("[unknown]/[unknown]"));
}

}  // namespace
}  // namespace kheat
