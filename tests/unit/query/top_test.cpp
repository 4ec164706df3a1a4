#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <map>
#include <set>

#include "common/error.h"
#include "daemon/query/engine/cgroups.h"
#include "daemon/query/engine/filter.h"
#include "daemon/query/engine/names.h"
#include "daemon/query/traces/trace_views.h"
#include "daemon/query/views/diff.h"
#include "daemon/query/views/views.h"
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
  return top_view(request, past.input());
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
  const v1::ModulesAnswer modules = modules_view({}, past.input());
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

TEST(Top, SoftInterruptsAreTheOwnWorkOfTheThreadsThatExistForThem) {
  for (const std::string name :
       {"ksoftirqd/1", "ktimers/0", "irq/24-eth0", "napi/eth0-8193", "backlog_napi/3"}) {
    Past past;
    past.add({{"kthread schedule", 1, Context::kthread, 9, name},
              {"kthread handle_softirqs net/rx", 30, Context::softirq, 9, name},
              {"kthread common_interrupt net/irq", 5, Context::hardirq, 9, name}});
    for (const char* by : {"process", "thread"}) {
      const v1::TopAnswer top = top_by(past, by);
      EXPECT_THAT(row_names(top), ElementsAre(name, name + " (interrupted)"));
      EXPECT_EQ(top.rows(0).self(), 31);
    }
    EXPECT_EQ(row_named(top_by(past, "cgroup"), "/").self(), 31);
  }
}

TEST(Top, AProcessNamedLikeAnInterruptThreadIsStillABystander) {
  Past past;
  past.add({{"app:main handle_softirqs net/rx", 30, Context::softirq, 9, "ksoftirqd/1"}});
  EXPECT_THAT(row_names(top_by(past, "process")), ElementsAre("ksoftirqd/1 (interrupted)"));
}

TEST(Top, SymbolsThatShareANameAreCountedThoughTheyRunAtDifferentTimes) {
  Past past;
  past.next_build = "aa";
  past.add({{"m/show@16", 3}, {"m/alone@48"}});
  past.add({{"m/show@32", 4}, {"m/alone@48"}});
  past.add({{"m/show@16", 1}, {"other/show@64", 2}});
  const v1::TopAnswer top = top_by(past, "function");
  EXPECT_THAT(row_names(top), ElementsAre("show", "alone", "show"));
  EXPECT_EQ(std::pair(top.rows(0).self(), top.rows(0).symbols()), std::pair(8UL, 2U));
  EXPECT_FALSE(top.rows(1).has_symbols());
  EXPECT_FALSE(top.rows(2).has_symbols());
  EXPECT_EQ(tree_view({}, past.input()).rows(0).symbols(), 2);
  EXPECT_EQ(diff_view({}, past.input(), past.input()).rows(0).symbols(), 2);
}

TEST(Top, AFunctionThatMovesBetweenBuildsIsStillOne) {
  Past past;
  int offset = 0;
  for (const char* build : {"aa", "bb", "", ""}) {
    past.next_build = build;
    past.add({{"m/f@" + std::to_string(offset += 16)}});
  }
  const v1::TopAnswer top = top_by(past, "function");
  ASSERT_THAT(row_names(top), ElementsAre("f"));
  EXPECT_FALSE(top.rows(0).has_symbols());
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
  EXPECT_THAT(row_names(top_view(request, past.input())), ElementsAre("b", "c"));
  request.set_sort("total");
  EXPECT_THAT(row_names(top_view(request, past.input())), ElementsAre("root", "b"));
  EXPECT_EQ(top_view(request, past.input()).omitted(), 2);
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
  QueryInput input = past.input();
  input.cancelled = [] { return true; };
  EXPECT_THROW(top_view({}, input), Error);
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
  EXPECT_EQ(Nanos(coverage.gaps(0).to_unix_ns() - coverage.gaps(0).from_unix_ns()), 8 * kSecond);
  EXPECT_EQ(coverage.samples(), 209);
  EXPECT_EQ(coverage.lost_by_reason().at("row_table_full"), 4);
  EXPECT_EQ(coverage.cpus(), 2);
}

TEST(Coverage, NamesTheCpusThatWereLeftOutAmongThoseAskedAbout) {
  Past past;
  past.add({{"f"}}).left_out = {2, 3, 4};
  Window& second = past.add({{"f"}});
  second.left_out = {3, 4};
  second.cpus.push_back({.cpu = 2, .covered = kSecond});
  v1::TopRequest request;
  const v1::Coverage whole = top_view(request, past.input()).coverage();
  EXPECT_EQ(whole.left_out_cpus(), "3-4");
  EXPECT_EQ(whole.partly_sampled_cpus(), "2");
  EXPECT_EQ(whole.cpus(), 3U);

  request.mutable_filter()->add_cpus(4);
  const v1::Coverage one = top_view(request, past.input()).coverage();
  EXPECT_EQ(one.left_out_cpus(), "4");
  EXPECT_FALSE(one.has_partly_sampled_cpus());
}

TEST(Coverage, ARangeWithBothEventsGivesNoRateOfCycles) {
  Past past;
  past.add({{"f"}});
  past.add({{"f"}}).event = SamplingEvent::cycles;
  EXPECT_FALSE(top_view({}, past.input()).rows(0).has_self_cycles_per_second());
  const TimeRange last{Past::kStart + kSecond, Past::kStart + 2 * kSecond};
  EXPECT_TRUE(top_view({}, past.input(last)).rows(0).has_self_cycles_per_second());
}

TEST(Coverage, GapsBeyondThoseListedAreCounted) {
  Past past;
  for (int i = 0; i < 130; ++i) {
    past.add({{"f"}});
    past.skip(kMinute);
  }
  const v1::Coverage coverage = top_by(past, "function").coverage();
  EXPECT_EQ(coverage.gaps_size(), 100);
  EXPECT_EQ(coverage.omitted_gaps(), 30);
}

TEST(Filter, FunctionIsFoundAnywhereOnTheStackAndOnlyInItsModule) {
  Past past;
  past.add({{"entry a/work memcpy", 1, Context::syscall, 1, "calls"},
            {"entry a/work", 2, Context::syscall, 2, "runs"},
            {"entry b/work", 4, Context::syscall, 3, "namesake"},
            {"entry a/worker", 8, Context::syscall, 4, "other"},
            {"app:operator* app:operator[]", 16, Context::user, 5, "app"},
            {"app:operator+", 32, Context::user, 5, "app"}});
  v1::Filter filter;
  filter.add_functions("work");
  EXPECT_EQ(top_by(past, "process", filter).matched(), 7);
  filter.add_function_modules("module:a");
  EXPECT_THAT(row_names(top_by(past, "process", filter)), ElementsAre("runs", "calls"));
  filter.Clear();
  filter.add_functions("operator\\*");
  EXPECT_EQ(top_by(past, "process", filter).matched(), 16);
  filter.set_functions(0, "work*");
  EXPECT_EQ(top_by(past, "process", filter).matched(), 15);
}

TEST(Filter, FunctionNeedsWholeStacksAndIsRefusedWhereItWouldBeIgnored) {
  Past past;
  past.add({{"f"}});
  v1::Filter filter;
  filter.add_functions("f");
  Needs needs{.functions = false};
  RowFilter(filter, RowFilter::Tests::rows).require(past.input(), needs);
  EXPECT_TRUE(needs.functions);

  const auto refuses = [&](auto request, auto view) {
    *request.mutable_filter() = filter;
    EXPECT_THAT([&] { view(request, past.input()); },
                ThrowsMessage<UsageError>(HasSubstr("function")));
  };
  refuses(v1::InterruptsRequest(), interrupts_view);
  refuses(v1::KvmRequest(), kvm_view);
}

TEST(Filter, SelectsExactlyOneRowOfThreadsOrCgroups) {
  Past past;
  past.add({{"f", 1, Context::kthread, 1, "a", "/"},
            {"f", 2, Context::syscall, 2, "b", "/x.service"},
            {"handle_softirqs", 4, Context::softirq, 1, "a", "/"},
            {"handle_softirqs", 8, Context::softirq, 3, "ksoftirqd/0", "/"},
            {"f", 16, Context::syscall, 4, "c", ""}});
  v1::Filter filter;
  filter.add_cgroups("/");
  filter.set_exact_cgroups(true);
  filter.set_interrupted(false);
  EXPECT_EQ(top_by(past, "function", filter).matched(), 9);
  filter.set_interrupted(true);
  EXPECT_EQ(top_by(past, "function", filter).matched(), 4);
  filter.clear_interrupted();
  filter.set_cgroups(0, "");
  EXPECT_EQ(top_by(past, "function", filter).matched(), 16);
  filter.Clear();
  filter.add_pids(1);
  filter.add_pids(2);
  filter.add_tids(2);
  EXPECT_EQ(top_by(past, "function", filter).matched(), 2);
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

TEST(Cgroups, AUnitInAContainerIsNotTakenForTheHosts) {
  const std::string id = "0123456789ab" + std::string(52, 'f');
  const std::map<std::string, std::string> titles{
      {"/lxc.payload.web/system.slice/nginx.service", "lxc:web/nginx.service"},
      {"/lxc.payload/web/init.scope", "lxc:web/init.scope"},
      {"/lxc/101/ns/system.slice/nginx.service", "lxc:101/nginx.service"},
      {"/lxc/101/ns", "lxc:101"},
      {"/lxc/101/ns/system.slice/docker-" + id + ".scope", "lxc:101/docker:0123456789ab"},
      {"/lxc.monitor/101", "/lxc.monitor/101"},
      {"/docker/" + id + "/system.slice/cron.service", "docker:0123456789ab/cron.service"},
      {R"(/machine.slice/machine-qemu\x2d3\x2ddb\x2d1.scope/libvirt/vcpu0)", "qemu:db-1"},
      {R"(/machine.slice/machine-lxc\x2d4242\x2dweb.scope/init.scope)", "lxc:web/init.scope"},
      {R"(/machine.slice/machine-my\x2dbox.scope/payload/a.service)",
       "machine-my-box.scope/a.service"},
      {"/machine.slice/systemd-nspawn@web.service/payload/system.slice/a.service",
       "systemd-nspawn@web.service/a.service"},
      {"/system.slice/containerd.service/kubepods-burstable-pod12_34.slice:cri-containerd:" + id,
       "containerd:0123456789ab"},
      {"/user.slice/user-1000.slice/user@1000.service/app.slice/a.service", "a.service"},
      {"/user.slice/user-1000.slice", "user-1000.slice"}};
  for (const auto& [path, title] : titles) {
    EXPECT_EQ(cgroup_title(path), title);
    EXPECT_TRUE(cgroup_matches(title, path)) << title;
  }
  EXPECT_FALSE(cgroup_matches("lxc:web/nginx.service", "/system.slice/nginx.service"));
}

TEST(Cgroups, MatchByTheirUnitOrContainerAloneToo) {
  const std::string id = "0123456789ab" + std::string(52, 'f');
  const std::string nested = "/lxc/101/ns/system.slice/docker-" + id + ".scope/nginx.service";
  for (const std::string& pattern :
       {std::string("nginx"), std::string("nginx.service"), std::string("lxc:101"),
        std::string("docker:0123456789ab"), std::string("docker:*"), id, id.substr(0, 12)}) {
    EXPECT_TRUE(cgroup_matches(pattern, nested)) << pattern;
  }
  const std::string scope = R"(machine-qemu\x2d3\x2ddb.scope)";
  EXPECT_TRUE(cgroup_matches(scope, "/machine.slice/" + scope + "/libvirt"));
  EXPECT_TRUE(
      cgroup_matches("pod.slice:cri-containerd::0123456789ab", "/pod.slice:cri-containerd:" + id));
  EXPECT_FALSE(cgroup_matches("systemd-journal", "/system.slice/systemd-journald.service"));
  EXPECT_FALSE(cgroup_matches("kubepods-best", "/kubepods-besteffort.slice"));
}

TEST(Modules, ChargedAddsUpToKernelTime) {
  Past past;
  past.add({{"app:main entry overlay/open xfs/lookup memcpy", 50},
            {"app:main entry overlay/open xfs/lookup", 10},
            {"app:main entry schedule", 5},
            {"app:main", 35, Context::user},
            {"entry xfs/lookup handle_softirqs net/rx", 20, Context::softirq}});
  const v1::ModulesAnswer answer = modules_view({}, past.input());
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
  past.happened = {{Past::kStart + 5ns, EventKind::unload, "gone", ImageKind::module}};
  for (const bool live : {false, true}) {
    if (live) past.loaded = {{ImageKind::module, "here"}};
    const v1::ModulesAnswer answer = modules_view({}, past.input());
    EXPECT_TRUE(row_named(answer, "here").loaded());
    EXPECT_FALSE(row_named(answer, "gone").loaded());
    EXPECT_EQ(row_named(answer, "gone").unloaded_unix_ns(), ns_of(Past::kStart + 5ns));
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
      modules_view(request, past.input({Past::kStart + 3 * kSecond, Past::kStart + 4 * kSecond}));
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
  EXPECT_THAT(row_names(events_view(request, past.input())), ElementsAre("nf_b", "nf_c"));
  request.mutable_filter()->add_comms("x");
  EXPECT_THROW(events_view(request, past.input()), UsageError);
}

}  // namespace
}  // namespace kheat
