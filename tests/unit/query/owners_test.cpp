#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "common/error.h"
#include "daemon/export/export.h"
#include "daemon/model/bounds.h"
#include "daemon/query/modules/module_views.h"
#include "daemon/query/traces/trace_views.h"
#include "daemon/query/views/diff.h"
#include "daemon/query/views/views.h"
#include "tests/unit/query/measured_past.h"

namespace kheat {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

const std::string kIntoExt4 =
    "app:main __x64_sys_write=entry vfs_write=filesystem ext4_write=filesystem:ext4";

// 63 samples in the kernel, and 64 in user code.
void add_ext4_second(Past& past) {
  past.add({{kIntoExt4, 1},
            {kIntoExt4 + " memcpy=shared", 2},
            {kIntoExt4 + " journal_start=filesystem:jbd2", 4},
            {kIntoExt4 + " dm_mod/dm_submit=block", 8},
            {kIntoExt4 + " asm_common_interrupt=interrupts tick=time", 16, Context::hardirq},
            {"app:main asm_exc_page_fault=entry handle_mm_fault=memory", 32},
            {"app:main", 64, Context::user}});
}

Past past_with_ext4() {
  Past past;
  add_ext4_second(past);
  return past;
}

template <typename Change>
v1::TopAnswer top_with(const Past& past, const std::string& by, Change change) {
  v1::TopRequest request;
  request.set_by(by);
  change(*request.mutable_filter());
  return top_view(request, past.input());
}

v1::TopAnswer top_grouped(const Past& past, const std::string& by) {
  return top_with(past, by, [](v1::Filter&) {});
}

std::vector<std::string> notices_in(const v1::Coverage& coverage) {
  std::vector<std::string> notices;
  for (const v1::BoundMet& bound : coverage.bounds()) {
    if (!bound.notice().empty()) notices.push_back(bound.notice());
  }
  return notices;
}

template <typename Rows>
std::vector<std::string> costs_in(const Rows& rows) {
  std::vector<std::string> costs;
  for (const auto& row : rows) {
    costs.push_back(fmt::format("{} {} {} {}", row.name(), row.charged(), row.self(), row.total()));
  }
  return costs;
}

TEST(Owners, FiltersSelectByBuiltinSubsystemAndCallAndVmlinuxKeepsItsParts) {
  const Past past = past_with_ext4();
  const auto matched = [&](void (v1::Filter::*add)(const std::string&), const std::string& value) {
    return top_with(past, "", [&](v1::Filter& filter) { (filter.*add)(value); }).matched();
  };
  for (const char* name : {"ext4", "builtin:ext4", "ext4.ko", "ext*"}) {
    EXPECT_EQ(matched(&v1::Filter::add_modules, name), 3) << name;
  }
  EXPECT_EQ(matched(&v1::Filter::add_modules, "module:ext4"), 0);
  EXPECT_EQ(matched(&v1::Filter::add_modules, "builtin:"), 7);
  EXPECT_EQ(matched(&v1::Filter::add_modules, "vmlinux"), 55);
  EXPECT_EQ(matched(&v1::Filter::add_subsystems, "Filesystem"), 7);
  EXPECT_EQ(matched(&v1::Filter::add_syscalls, "write"), 15);
  EXPECT_EQ(matched(&v1::Filter::add_syscalls, "[page fault]"), 32);
  EXPECT_EQ(matched(&v1::Filter::add_functions, "ext4_*"), 31);
  try {
    matched(&v1::Filter::add_subsystems, "mm");
    ADD_FAILURE();
  } catch (const UsageError& error) {
    EXPECT_THAT(error.fix(), HasSubstr("interrupts, memory, network"));
  }
}

TEST(Owners, SubsystemsAndCallsAddUpToKernelTime) {
  const Past past = past_with_ext4();
  const v1::TopAnswer subsystems = top_grouped(past, "subsystem");
  EXPECT_THAT(costs_in(subsystems.rows()),
              ElementsAre("memory 0 32 32", "time 0 16 16", "block 0 8 8", "filesystem 0 7 7"));
  EXPECT_EQ(subsystems.matched(), modules_view({}, past.input()).kernel());
  EXPECT_TRUE(notices_in(subsystems.coverage()).empty());
  EXPECT_THAT(costs_in(top_grouped(past, "syscall").rows()),
              ElementsAre("[page fault] 0 32 32", "[interrupt] 0 16 16", "write 0 15 15"));
  EXPECT_THROW(top_with(past, "syscall", [](v1::Filter& filter) { filter.set_user(true); }),
               UsageError);
  EXPECT_THAT(
      export_folded({}, past.input(), "subsystem").content(),
      testing::AllOf(testing::StartsWith("block;main;"), testing::Not(HasSubstr(";main 64"))));
  EXPECT_THAT(export_folded({}, past.input(), "module").content(), HasSubstr("\njbd2;main;"));
}

TEST(Owners, BuiltinsArePartsOfVmlinuxInEveryTableOfModules) {
  Past past = past_with_ext4();
  v1::ModulesRequest request;
  request.set_trend_steps(1);
  const v1::ModulesAnswer modules = modules_view(request, past.input());
  EXPECT_THAT(costs_in(modules.rows()), ElementsAre("vmlinux 55 55 63", "dm_mod 8 8 8"));
  const auto parts = ElementsAre("jbd2 4 4 4", "ext4 3 1 15");
  ASSERT_THAT(costs_in(modules.rows(0).parts()), parts);
  EXPECT_EQ(modules.rows(0).parts(1).kind(), "builtin");
  EXPECT_EQ(modules.rows(0).parts(1).hottest_function(), "memcpy");
  EXPECT_FLOAT_EQ(modules.rows(0).parts(1).trend(0), 0.03F);
  const v1::TopAnswer top = top_grouped(past, "module");
  EXPECT_THAT(row_names(top), ElementsAre("app", "vmlinux", "dm_mod"));
  EXPECT_THAT(costs_in(row_named(top, "vmlinux").parts()), parts);

  const QueryInput before = past.input();
  past.add({{kIntoExt4, 90}});
  const QueryInput after = past.input({before.range.to, before.range.to + kSecond});
  v1::DiffRequest diff;
  diff.set_by("module");
  const v1::DiffRow grown = row_named(diff_view(diff, before, after), "vmlinux").parts().at(0);
  EXPECT_EQ(grown.name(), "ext4");
  EXPECT_DOUBLE_EQ(grown.change_cores(), 0.87);
  diff.set_by("subsystem");
  EXPECT_THAT(row_names(diff_view(diff, before, after)),
              ElementsAre("filesystem", "block", "time", "memory"));
}

TEST(Owners, ABuiltinHasTheDetailViewOfAModule) {
  const Past past = past_with_ext4();
  v1::ModuleRequest request;
  request.set_name("ext4");
  const v1::ModuleAnswer answer = module_view(request, past.input(), {});
  EXPECT_THAT(costs_in(answer.rows()), ElementsAre("ext4 3 1 15"));
  EXPECT_EQ(answer.entry_points().at(0).caller(), "vfs_write");
  EXPECT_EQ(answer.functions().at(0).name(), "ext4_write");
  EXPECT_EQ(answer.core_work().at(0).name(), "memcpy");
  EXPECT_EQ(answer.processes().at(0).samples(), 3);
}

TEST(Owners, AFunctionNamesItsBuiltinUnlessANamesakeHasAnother) {
  Past past = past_with_ext4();
  past.add({{"init_once@1=filesystem:ext4"}, {"init_once@2=filesystem:fat"}});
  const v1::TopAnswer top = top_grouped(past, "function");
  EXPECT_EQ(row_named(top, "ext4_write").module(), "vmlinux");
  EXPECT_EQ(row_named(top, "ext4_write").builtin(), "ext4");
  EXPECT_FALSE(row_named(top, "init_once").has_builtin());
  v1::TreeRequest tree;
  tree.set_callers("ext4:ext4_write");
  EXPECT_EQ(tree_view(tree, past.input()).rows().at(0).builtin(), "ext4");
}

TEST(Owners, DataFromBeforeOwnersIsExplainedOnceAndOnlyWhereItMatters) {
  Past past = past_with_ext4();
  Window& older = past.add({{"vfs_read", 63}});
  Catalog catalog = *older.catalog;
  catalog.works.at(1).subsystem = Subsystem::unknown;
  older.catalog = std::make_shared<const Catalog>(catalog);
  const auto explained = ElementsAre(testing::StartsWith("50% of kernel time is in no subsystem"));
  const v1::TopAnswer top = top_grouped(past, "subsystem");
  EXPECT_EQ(row_named(top, "[unknown]").self(), 63);
  EXPECT_THAT(notices_in(top.coverage()), explained);
  EXPECT_THAT(
      notices_in(top_with(past, "", [](v1::Filter& filter) { filter.add_subsystems("memory"); })
                     .coverage()),
      explained);
  EXPECT_TRUE(top_grouped(past, "function").coverage().bounds().empty());
}

TEST(Owners, AFunctionFilterOverFoldedStacksSaysThatItGivesALowerBound) {
  Past past;
  past.add({{"[other] clear_page", 3}, {"vfs_read copy", 1}}).bounds[Bound::history_rows] = 3;
  const auto notices = [&](const char* function) {
    return notices_in(
        top_with(past, "", [&](v1::Filter& filter) { filter.add_functions(function); }).coverage());
  };
  EXPECT_THAT(notices("vfs_read"),
              ElementsAre(testing::AllOf(HasSubstr("lower bounds"), HasSubstr("75%"))));
  EXPECT_THAT(notices("clear_page"), ElementsAre(testing::Not(HasSubstr("lower bounds"))));
}

TEST(Owners, WaitsTakeTheFiltersAndMeasuresWithoutStacksRefuseAFunction) {
  Past past;
  add_measured(past, kWaits,
               {{kIntoExt4, 1, 3 * kTenth},
                {"pipe_read=filesystem", 1, kTenth},
                {"tcp_recvmsg=network", 1, kTenth}});
  v1::LatencyRequest request;
  request.set_by("module");
  const v1::LatencyRow all = latency_view(request, past.input()).rows().at(0);
  EXPECT_EQ(std::tuple(all.name(), all.total_ms(), all.builtin(), all.builtin_ms()),
            std::tuple("vmlinux", 500, "ext4", 300));
  request.mutable_filter()->add_subsystems("filesystem");
  EXPECT_EQ(latency_view(request, past.input()).blocked_ms(), 400);
  request.mutable_filter()->add_functions("pipe_*");
  EXPECT_EQ(latency_view(request, past.input()).blocked_ms(), 100);

  v1::InterruptsRequest interrupts;
  *interrupts.mutable_filter() = request.filter();
  EXPECT_THROW(interrupts_view(interrupts, past.input()), UsageError);
  EXPECT_THROW(
      top_with(past, "subsystem", [](v1::Filter& filter) { filter.set_measure("vm-exits"); }),
      UsageError);
}

}  // namespace
}  // namespace kheat
