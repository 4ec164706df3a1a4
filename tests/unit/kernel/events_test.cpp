#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstring>

#include "bpf/tracers/events.h"
#include "common/error.h"
#include "daemon/arch/arch.h"
#include "daemon/kernel/events/counter_spec.h"
#include "daemon/kernel/events/event_totals.h"
#include "daemon/kernel/events/tracepoint_spec.h"
#include "tests/unit/kernel/fake_root.h"

namespace kheat {
namespace {

class CounterSpecs : public testing::Test {
 protected:
  void add_pmu(const std::string& name, const std::string& type, const std::string& cpus = {}) {
    const std::string folder = "/sys/bus/event_source/devices/" + name;
    root_.write(folder + "/type", type + '\n');
    if (!cpus.empty()) root_.write(folder + "/cpus", cpus + '\n');
    root_.write(folder + "/format/event", "config:0-7,32-35\n");
    root_.write(folder + "/format/umask", "config:8-15\n");
    root_.write(folder + "/format/edge", "config:18\n");
    root_.write(folder + "/format/ldlat", "config1:0-15\n");
    root_.write(folder + "/events/mem-loads", "event=0xcd,umask=0x1,ldlat=3\n");
    root_.write(folder + "/events/mem-loads.scale", "2\n");
  }
  CounterSpec spec(const std::string& name) { return find_counter(root_.path(), name).value(); }
  std::string refusal(const std::string& name) {
    try {
      return find_counter(root_.path(), name) ? "accepted" : "unknown";
    } catch (const UsageError& error) {
      return error.describe();
    }
  }

  FakeRoot root_;
};

TEST_F(CounterSpecs, TermsGoIntoTheBitsThatSysfsNames) {
  add_pmu("cpu", "4");
  const perf_event_attr raw = spec("cpu/event=0x1c2,umask=3,edge,period=7001/k").attributes;
  EXPECT_EQ(raw.type, 4);
  EXPECT_EQ(raw.config, 0x1'0004'03c2);
  EXPECT_EQ(raw.sample_period, 7001);
  EXPECT_TRUE(raw.exclude_user && !raw.exclude_kernel && raw.exclude_guest && !raw.freq);
  for (const char* name : {"mem-loads", "cpu/mem-loads/"}) {
    EXPECT_EQ(spec(name).attributes.config, 0x1cd);
    EXPECT_EQ(spec(name).attributes.config1, 3);
  }
  EXPECT_EQ(spec("cpu/instructions/").attributes.config, PERF_COUNT_HW_INSTRUCTIONS);
  EXPECT_EQ(spec("page-faults").attributes.sample_period, 1);
  EXPECT_THAT(named_pmu_events(root_.path()), testing::ElementsAre("cpu/mem-loads/"));
}

TEST_F(CounterSpecs, WhatCannotWorkIsRefusedWithItsReason) {
  add_pmu("cpu", "4");
  add_pmu("uncore_imc", "12");
  for (const auto& [name, reason] : {std::pair("cpu/evnt=1/", "edge, event, ldlat, period, umask"),
                                     {"cpu/umask=256/", "too large"},
                                     {"cpu/umask=x/", "not a number"},
                                     {"cpu/../", "no term"},
                                     {"cycles/period=10/", "at least 1000"},
                                     {"uncore_imc/mem-loads/", "cannot say which code ran"},
                                     {"cycles:G", "no modifier G"},
                                     {"gpu/busy/", "unknown"}}) {
    EXPECT_THAT(refusal(name), testing::HasSubstr(reason));
  }
}

TEST_F(CounterSpecs, OnAHybridProcessorAnEventGoesToEachKindOfCoreOrToTheOneNamed) {
  add_pmu("cpu_core", "4", "0-1");
  add_pmu("cpu_atom", "10", "2-3");
  const std::uint64_t atom = arch::kHybridPmuPrefix.empty() ? 0 : 10;
  EXPECT_EQ(spec("instructions").attributes_on(root_.path(), 2).config, atom << 32U | 1U);
  EXPECT_EQ(spec("rc0").attributes_on(root_.path(), 2).type, atom != 0 ? atom : 4);
  EXPECT_EQ(spec("page-faults").attributes_on(root_.path(), 2).config, PERF_COUNT_SW_PAGE_FAULTS);
  const CounterSpec named = spec("cpu_atom/instructions/");
  EXPECT_THAT(named.cpus, testing::ElementsAre(2, 3));
  EXPECT_EQ(named.attributes_on(root_.path(), 2).config, 10ULL << 32U | 1U);
  EXPECT_THAT(refusal("mem-loads"), testing::HasSubstr("cpu_atom/mem-loads/"));
}

TEST(TracepointSpecs, ASystemCallsEventIsAFilterAndANamesakeIsRefused) {
  const std::vector<std::string> all{"a:twin", "b:twin", "lock:contention_end",
                                     "syscalls:sys_exit_newuname"};
  const TracepointSpec call = find_tracepoint(all[3], all).value_or(TracepointSpec{});
  EXPECT_EQ(call.raw_name, "sys_exit");
  EXPECT_EQ(arch::name_of_system_call(call.system_call.value_or(0), false), "uname");
  EXPECT_TRUE(find_tracepoint(all[2], all).value_or(TracepointSpec{}).under_locks);
  EXPECT_THROW(find_tracepoint("a:twin", all), Error);
  EXPECT_FALSE(find_tracepoint("c:twin", all));
}

TraceSite event_drawn(std::uint16_t cpu, std::uint8_t thinning, std::uint64_t samples) {
  const event_site site{.thinning = thinning};
  TraceSite traced{.words = std::vector<std::uint64_t>(kWordsIn<event_site>), .cpu = cpu};
  std::memcpy(traced.words.data(), &site, sizeof(site));
  traced.amounts = {samples, static_cast<std::int64_t>(samples)};
  return traced;
}

TEST(EventTotals, DrawnSitesShareTheExactCountAndCountedOnesKeepTheirOwn) {
  EventTotals totals;
  TraceDrain without_draw{.thinned = {{0, 100}}};
  totals.estimate(without_draw);
  TraceDrain drain{.thinned = {{0, 900}},
                   .sites = {event_drawn(0, 0, 7), event_drawn(0, 5, 3), event_drawn(0, 4, 2),
                             event_drawn(1, 0, 10)}};
  totals.estimate(drain, {{1, 0.25}});
  std::vector<std::int64_t> events;
  for (const TraceSite& site : drain.sites) events.push_back(site.amounts.total);
  EXPECT_THAT(events, testing::ElementsAre(7, 750, 250, 40));
}

}  // namespace
}  // namespace kheat
