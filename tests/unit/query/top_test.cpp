#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <map>
#include <set>

#include "common/error.h"
#include "daemon/query/filter.h"
#include "daemon/query/names.h"
#include "daemon/query/views.h"
#include "tests/unit/query/past.h"

namespace kheat {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

v1::TopAnswer top_by(const Past& past, const std::string& by, const v1::Filter& filter = {}) {
  v1::TopRequest request;
  request.set_by(by);
  *request.mutable_filter() = filter;
  return top_view(request, past.source());
}

TEST(Top, AddsUpOneFunctionAcrossCatalogsAndKeepsModulesApart) {
  Past past;
  past.add({{"entry a/work", 30}, {"entry b/work", 10}});
  past.add({{"entry b/other", 5}, {"entry a/work", 70}});
  const v1::TopAnswer top = top_by(past, "function");
  EXPECT_THAT(row_names(top), ElementsAre("work", "work", "other", "entry"));
  EXPECT_EQ(top.rows(0).module(), "a");
  EXPECT_EQ(top.rows(0).self(), 100);
  EXPECT_DOUBLE_EQ(top.rows(0).self_cores(), 0.5);
  EXPECT_EQ(row_named(top, "entry").total(), 115);
}

RC_GTEST_PROP(Top, TotalsEqualThoseOfAWalkOverEveryStack, ()) {
  const auto frame =
      rc::gen::element<std::string>("f", "g", "a/f", "a/h", "b/i", "handle_softirqs");
  const auto stack = rc::gen::nonEmpty(rc::gen::container<std::vector<std::string>>(frame));
  const auto stacks =
      *rc::gen::resize(12, rc::gen::container<std::vector<std::vector<std::string>>>(stack));

  Past past;
  std::map<std::string, std::uint64_t> by_function;
  std::map<std::string, std::uint64_t> by_module;
  std::vector<Samples> samples;
  for (const auto& frames : stacks) {
    samples.push_back({frames.size() % 2 == 0 ? "[truncated]" : "", 3});
    for (const std::string& word : frames) samples.back().stack += ' ' + word;
    for (const std::string& word : std::set(frames.begin(), frames.end())) by_function[word] += 3;
  }
  const Window& window = past.add(samples);
  std::vector<ImageId> images;
  for (const Row& row : window.rows) {
    images_on_stack(*window.catalog, row.stack, images);
    for (const ImageId image : images) by_module[window.catalog->images[image].name] += 3;
  }

  const v1::TopAnswer functions = top_by(past, "function");
  for (const v1::TopRow& row : functions.rows()) {
    if (row.name() == kTruncatedName) continue;
    const std::string word = row.kind() == "module" ? row.module() + '/' + row.name() : row.name();
    RC_ASSERT(row.total() == by_function[word]);
  }
  const v1::ModulesAnswer modules = modules_view({}, past.source());
  RC_ASSERT(static_cast<std::size_t>(modules.rows_size()) == by_module.size());
  for (const v1::ModuleRow& row : modules.rows()) RC_ASSERT(row.total() == by_module[row.name()]);
}

TEST(Top, InterruptWorkIsApartFromItsBystandersOwn) {
  Past past;
  past.add(
      {{"app:main", 60, Context::user}, {"app:main handle_softirqs net/rx", 30, Context::softirq}});
  const v1::TopAnswer top = top_by(past, "process");
  EXPECT_THAT(row_names(top), ElementsAre("worker", "worker (interrupted)"));
  EXPECT_DOUBLE_EQ(top.rows(0).kernel_cores(), 0);
  EXPECT_DOUBLE_EQ(top.rows(1).kernel_cores(), 0.3);
}

TEST(Top, EveryGroupingAccountsForEverySample) {
  Past past;
  past.add({{"app:main", 7, Context::user, 1, "a", "/x.service", 0},
            {"app:main entry m/f memcpy", 5, Context::syscall, 2, "b", "/y.service", 1},
            {"entry kvm/run [guest]", 2, Context::guest}});
  for (const char* by : {"function", "module", "process", "thread", "cgroup", "cpu", "context"}) {
    std::uint64_t sum = 0;
    const v1::TopAnswer top = top_by(past, by);
    for (const v1::TopRow& row : top.rows()) sum += row.self();
    EXPECT_EQ(sum, 14) << by;
  }
}

TEST(Top, LimitKeepsTheHeaviestAndCountsTheRest) {
  Past past;
  past.add({{"root a", 1}, {"root b", 9}, {"root c", 4}});
  v1::TopRequest request;
  request.set_limit(2);
  EXPECT_THAT(row_names(top_view(request, past.source())), ElementsAre("b", "c"));
  request.set_sort("total");
  EXPECT_THAT(row_names(top_view(request, past.source())), ElementsAre("root", "b"));
  EXPECT_EQ(top_view(request, past.source()).omitted(), 2);
}

TEST(Top, DimensionThatHistoryDroppedIsRefusedByName) {
  Past past;
  past.add({{"f"}});
  past.kept = {kMinute, false, false, true};
  v1::Filter on_cpu;
  on_cpu.add_cpus(0);
  EXPECT_THAT([&] { top_by(past, "thread"); }, ThrowsMessage<Error>(HasSubstr("--by thread")));
  EXPECT_THAT([&] { top_by(past, "module", on_cpu); }, ThrowsMessage<Error>(HasSubstr("--cpu")));
  EXPECT_THAT(top_by(past, "process").coverage().dropped(), ElementsAre("thread", "cpu"));
}

TEST(Top, CancelledQueryGivesNoPartialAnswer) {
  Past past;
  past.add({{"f"}});
  Source source = past.source();
  source.cancelled = [] { return true; };
  EXPECT_THROW(top_view({}, source), Error);
}

TEST(Coverage, GapIsListedAndDoesNotDiluteTheFigures) {
  Past past;
  past.add({{"f", 100}}).cpus[1] = {
      .cpu = 1, .covered = kSecond, .received = 9, .idle = 5, .lost = {4}};
  past.skip(8 * kSecond);
  past.add({{"f", 100}});
  v1::Filter nothing;
  nothing.add_pids(99);
  const v1::Coverage coverage = top_by(past, "function", nothing).coverage();
  EXPECT_DOUBLE_EQ(top_by(past, "function").rows(0).self_cores(), 1);
  ASSERT_EQ(coverage.gaps_size(), 1);
  EXPECT_EQ(coverage.gaps(0).to_unix_ns() - coverage.gaps(0).from_unix_ns(), 8 * kSecond);
  EXPECT_EQ(coverage.samples(), 209);
  EXPECT_EQ(coverage.lost_by_reason().at("row_table_full"), 4);
  EXPECT_EQ(coverage.cpus(), 2);
}

TEST(Filter, FieldsMustAllMatchAndListsAny) {
  Past past;
  past.add({{"app:a", 1, Context::user, 1, "nginx", "/system.slice/nginx.service/worker", 0},
            {"b", 2, Context::syscall, 2, "postgres-checkp", "/system.slice/db.service", 1},
            {"m/f c", 4, Context::kthread, 3, "kworker/0:1", "/", 1}});
  const auto matched = [&](const std::function<void(v1::Filter&)>& set) {
    v1::Filter filter;
    set(filter);
    return top_by(past, "function", filter).matched();
  };
  EXPECT_EQ(matched([](auto& f) { f.add_pids(1), f.add_pids(3); }), 5);
  EXPECT_EQ(matched([](auto& f) { f.add_cpus(1), f.add_contexts("syscall"); }), 2);
  EXPECT_EQ(matched([](auto& f) { f.add_modules("m"); }), 4);
  EXPECT_EQ(matched([](auto& f) { f.set_kernel(true); }), 6);
  EXPECT_EQ(matched([](auto& f) { f.set_user(true); }), 1);
  EXPECT_EQ(matched([](auto& f) { f.add_comms("kworker*"); }), 4);
  EXPECT_EQ(matched([](auto& f) { f.add_comms("postgres-checkpointer"); }), 2);
  EXPECT_EQ(matched([](auto& f) { f.add_cgroups("nginx"); }), 1);
  EXPECT_EQ(matched([](auto& f) { f.add_cgroups("/sys/fs/cgroup/system.slice/"); }), 3);
  EXPECT_EQ(matched([](auto& f) { f.add_cgroups("system"); }), 0);
  EXPECT_THROW(matched([](auto& f) { f.add_contexts("irq"); }), UsageError);
}

TEST(Filter, ModuleAnswersToItsUsualSpellings) {
  for (const char* pattern : {"nf_tables", "nf-tables", "nf_*", "nf_tables.ko.xz", "[nf_tables]",
                              "module:nf-*", "module:"}) {
    EXPECT_TRUE(module_matches(pattern, ImageKind::module, "nf_tables")) << pattern;
  }
  EXPECT_FALSE(module_matches("bpf:*", ImageKind::module, "nf_tables"));
  EXPECT_FALSE(module_matches("ld_linux", ImageKind::user, "ld-linux"));
  EXPECT_TRUE(module_matches("[unknown]", ImageKind::unknown, "[unknown]"));
}

TEST(Cgroups, AreCalledWhatPeopleCallThem) {
  const std::string id = "0123456789ab" + std::string(52, 'f');
  EXPECT_EQ(cgroup_title("/system.slice/nginx.service/worker"), "nginx.service");
  EXPECT_EQ(cgroup_title("/system.slice/docker-" + id + ".scope"), "docker:0123456789ab");
  EXPECT_EQ(cgroup_title("/machine.slice/libpod-" + id + ".scope/container"),
            "podman:0123456789ab");
  EXPECT_EQ(cgroup_title("/kubepods/burstable/pod1/" + id), "container:0123456789ab");
  EXPECT_EQ(cgroup_title("/batch/low"), "/batch/low");
}

TEST(Modules, ChargedAddsUpToKernelTime) {
  Past past;
  past.add({{"app:main entry overlay/open xfs/lookup memcpy", 50},
            {"app:main entry overlay/open xfs/lookup", 10},
            {"app:main entry schedule", 5},
            {"app:main", 35, Context::user},
            {"entry xfs/lookup handle_softirqs net/rx", 20, Context::softirq}});
  const v1::ModulesAnswer answer = modules_view({}, past.source());
  EXPECT_THAT(row_names(answer), ElementsAre("xfs", "net", "vmlinux", "overlay"));
  const v1::ModuleRow& xfs = answer.rows(0);
  EXPECT_EQ(std::tuple(xfs.self(), xfs.charged(), xfs.total()), std::tuple(10, 60, 60));
  EXPECT_EQ(xfs.hottest_function(), "memcpy");
  EXPECT_EQ(row_named(answer, "net").contexts().at("softirq"), 20);
  EXPECT_EQ(row_named(answer, "overlay").total(), 60);
  EXPECT_EQ(answer.kernel(), 85);
}

TEST(Modules, SayWhichHaveLeftAndWhen) {
  Past past;
  past.add({{"gone/f"}, {"here/f"}});
  past.happened = {{Past::kStart + 5, EventKind::unload, "gone", ImageKind::module}};
  for (const bool live : {false, true}) {
    if (live) past.loaded = {{ImageKind::module, "here"}};
    const v1::ModulesAnswer answer = modules_view({}, past.source());
    EXPECT_TRUE(row_named(answer, "here").loaded());
    EXPECT_FALSE(row_named(answer, "gone").loaded());
    EXPECT_EQ(row_named(answer, "gone").unloaded_unix_ns(), Past::kStart + 5);
  }
}

TEST(Modules, TrendReachesBeforeTheRangeAndShowsAGapAsNoNumber) {
  Past past;
  past.add({{"m/f", 20}});
  past.add({{"other"}});
  past.skip(kSecond);
  past.add({{"m/f", 80}});
  v1::ModulesRequest request;
  request.set_trend_steps(10);
  const auto answer =
      modules_view(request, past.source({Past::kStart + 3 * kSecond, Past::kStart + 4 * kSecond}));
  EXPECT_THAT(answer.rows(0).trend(),
              ElementsAre(testing::FloatEq(0.2F), 0, testing::IsNan(), testing::FloatEq(0.8F)));
  EXPECT_EQ(answer.rows(0).charged(), 80);
  EXPECT_EQ(answer.rows_size(), 1);
}

TEST(Events, LimitKeepsTheNewestOfThoseThatMatch) {
  Past past;
  past.add({});
  for (const char* name : {"nf_a", "xfs", "nf_b", "nf_c"}) {
    past.happened.push_back({Past::kStart, EventKind::load, name, ImageKind::module});
  }
  v1::EventsRequest request;
  request.mutable_filter()->add_modules("nf-*");
  request.set_limit(2);
  EXPECT_THAT(row_names(events_view(request, past.source())), ElementsAre("nf_b", "nf_c"));
  request.mutable_filter()->add_comms("x");
  EXPECT_THROW(events_view(request, past.source()), UsageError);
}

}  // namespace
}  // namespace kheat
