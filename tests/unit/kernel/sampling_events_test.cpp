#include "daemon/kernel/sampling/sampling_events.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "common/error.h"
#include "tests/unit/kernel/fake_root.h"

namespace kheat {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// A kernel at the system-call boundary, with or without counters.
class FakePerf : public PerfCalls {
 public:
  struct Opened {
    unsigned cpu = 0;
    perf_event_attr attributes{};
    PerfCount count;
    bool running = false;
  };

  int open(const perf_event_attr& attributes, unsigned cpu) override {
    if (refusal != 0) return -refusal;
    if (attributes.type == PERF_TYPE_HARDWARE && !counting.contains(cpu)) return -no_cycles;
    const int fd = ::open("/dev/null", O_RDONLY | O_CLOEXEC);
    events[fd] = {cpu, attributes, {}, attributes.disabled == 0};
    ++calls[cpu];
    return fd;
  }

  int start(int event, int /*program*/) override {
    switch_off(events[event].cpu);
    pass(time_to_start);
    events[event].running = true;
    started[events[event].cpu] = events[event].attributes;
    return 0;
  }

  std::optional<PerfCount> read(int event) override {
    ++calls[events[event].cpu];
    return events[event].count;
  }

  PerfCount count_while_spinning(const perf_event_attr& /*attributes*/, Nanos length) override {
    return {gigahertz * length.count(), length, length};
  }

  MonoTime now() override { return time; }

  void pass(Nanos length) {
    time += length;
    for (auto& [fd, event] : events) {
      if (!event.running) continue;
      event.count.enabled += length;
      if (counters_taken && event.attributes.type == PERF_TYPE_HARDWARE) continue;
      event.count.running += length;
      event.count.value += gigahertz * length.count();
    }
  }

  void switch_off(unsigned cpu) {
    for (auto& [fd, event] : events) event.running &= event.cpu != cpu;
  }

  std::set<unsigned> counting;
  int refusal = 0;
  Nanos time_to_start{};
  int no_cycles = ENOENT;
  std::uint64_t gigahertz = 3;
  bool counters_taken = false;
  std::map<unsigned, int> calls;  // that interrupt each CPU
  MonoTime time{kHour};
  std::map<int, Opened> events;
  std::map<unsigned, perf_event_attr> started;
};

class SamplingEventsTest : public testing::Test {
 protected:
  SamplingEventsTest() { set_online("0-3"); }

  void set_online(const std::string& list) {
    root.write("/sys/devices/system/cpu/online", list + "\n");
  }

  SamplingEvents& start(std::uint32_t frequency = 99, CpuChoice cpus = {}) {
    events_.emplace(perf, root.path(), frequency, true, std::move(cpus)).start([](unsigned) {
      return 7;
    });
    return *events_;
  }

  // One window of the collector's.
  std::vector<CpuChange> second(std::uint32_t frequency = 99) {
    perf.pass(kSecond);
    events_->read();
    std::vector<CpuChange> changes = events_->follow_cpus();
    events_->follow_settings(frequency);
    return changes;
  }

  void isolate(const std::string& list) {
    root.write("/sys/devices/system/cpu/nohz_full", list + "\n");
  }

  FakeRoot root;
  FakePerf perf;

 private:
  std::optional<SamplingEvents> events_;
};

TEST_F(SamplingEventsTest, OnlyACpuWhoseRateChangesGetsANewEventAndNoTimeIsLost) {
  SamplingEvents& events = start();
  EXPECT_THAT(events.follow_rates(CpuRates{19, 5}), ElementsAre(0, 1, 2, 3));
  second();
  perf.pass(30ms);
  EXPECT_THAT(events.follow_rates(CpuRates{19, 5, {2}}), ElementsAre(2));
  EXPECT_NEAR(1e9 / static_cast<double>(perf.started[2].sample_period), 4.618, 0.001);
  perf.pass(970ms);
  const std::vector<CpuReading> readings = events.read();
  EXPECT_EQ(std::pair(readings[1].auto_rate, readings[2].auto_rate), std::pair(19U, 5U));
  EXPECT_EQ(readings[2].covered, kSecond);
  EXPECT_TRUE(events.follow_cpus().empty());
  events.follow_rates(std::nullopt);
  EXPECT_EQ(perf.started[2].sample_period, 1'000'000'000U / 99);
}

TEST_F(SamplingEventsTest, ARateThatCannotBeHadLeavesTheOldEventAndIsTriedAgain) {
  SamplingEvents& events = start();
  perf.refusal = EMFILE;
  EXPECT_TRUE(events.follow_rates(CpuRates{19, 5}).empty());
  perf.pass(kSecond);
  EXPECT_EQ(events.read().at(3).covered, kSecond);
  perf.refusal = 0;
  EXPECT_EQ(events.follow_rates(CpuRates{19, 5}).size(), 4U);
}

TEST_F(SamplingEventsTest, ASlowChangeOfRateIsNoHotplug) {
  SamplingEvents& events = start();
  perf.time_to_start = 100ms;
  events.follow_rates(CpuRates{19, 5});
  EXPECT_TRUE(second().empty());
}

TEST_F(SamplingEventsTest, AChangeOfRateDoesNotHideThatACpuWasAway) {
  SamplingEvents& events = start();
  perf.switch_off(1);
  perf.pass(500ms);
  events.follow_rates(CpuRates{19, 5});
  const std::vector<CpuChange> changes = second();
  ASSERT_EQ(changes.size(), 2U);
  EXPECT_EQ(changes[0].kind, CpuChange::Kind::offline);
}

TEST_F(SamplingEventsTest, CountsCyclesWithAFixedPeriodWhereThereIsAPmu) {
  perf.counting = {0, 1, 2, 3};
  SamplingEvents& events = start();
  EXPECT_EQ(events.event(), SamplingEvent::cycles);
  EXPECT_EQ(perf.started[3].config, PERF_COUNT_HW_CPU_CYCLES);
  EXPECT_FALSE(perf.started[3].freq);
  EXPECT_EQ(perf.started[3].sample_period, 3'000'000'000U / 99);
  perf.pass(kSecond);
  events.read();
  perf.pass(kSecond);
  EXPECT_EQ(events.read().at(2).counted, 3'000'000'000U);
}

TEST_F(SamplingEventsTest, EachKindOfCoreGetsItsOwnPmu) {
  perf.counting = {0, 1, 2, 3};
  root.write("/sys/bus/event_source/devices/cpu_core/type", "4\n");
  root.write("/sys/bus/event_source/devices/cpu_core/cpus", "0-1\n");
  root.write("/sys/bus/event_source/devices/cpu_atom/type", "10\n");
  root.write("/sys/bus/event_source/devices/cpu_atom/cpus", "2-3\n");
  start();
  EXPECT_EQ(perf.started[1].config, 4ULL << 32U);
  EXPECT_EQ(perf.started[2].config, 10ULL << 32U);
}

TEST_F(SamplingEventsTest, OneCpuWithoutCountersMeansCpuClockForAll) {
  perf.counting = {0, 1, 2};
  SamplingEvents& events = start(100);
  EXPECT_EQ(events.event(), SamplingEvent::cpu_clock);
  EXPECT_EQ(perf.started[0].sample_period, 10'000'000U);
  Health health;
  events.report(health);
  EXPECT_THAT(health.features.at(0).reason, HasSubstr("interrupts off"));
}

TEST_F(SamplingEventsTest, ACpuThatWentAndCameBetweenTwoLooksIsOpenedAgain) {
  SamplingEvents& events = start();
  perf.pass(300 * kMillisecond);
  perf.switch_off(2);
  perf.pass(700 * kMillisecond);
  EXPECT_EQ(events.read().at(2).covered, 300 * kMillisecond);

  const std::vector<CpuChange> changes = events.follow_cpus();
  ASSERT_EQ(changes.size(), 2U);
  EXPECT_EQ(changes[1].kind, CpuChange::Kind::online);
  EXPECT_EQ(changes[1].time - changes[1].unsampled_since.value_or(MonoTime{}), 700 * kMillisecond);
  perf.pass(kSecond);
  EXPECT_EQ(events.read().at(2).covered, kSecond);
  EXPECT_TRUE(events.follow_cpus().empty());
}

TEST_F(SamplingEventsTest, ACpuThatWasOfflineAtTheStartIsSampledWhenItComes) {
  set_online("0,2-3");
  SamplingEvents& events = start();
  EXPECT_EQ(events.read().size(), 3U);
  set_online("0-3");
  EXPECT_EQ(events.follow_cpus().at(0).cpu, 1U);
  EXPECT_EQ(events.read().size(), 4U);
}

TEST_F(SamplingEventsTest, FollowsTheKernelsRateLimitDownAndUp) {
  root.write("/proc/sys/kernel/perf_event_max_sample_rate", "50\n");
  SamplingEvents& events = start();
  EXPECT_EQ(perf.started[0].sample_period, 20'000'000U);
  EXPECT_THAT(events.frequency_health().reason, HasSubstr("perf_event_max_sample_rate is 50"));
  EXPECT_TRUE(events.is_throttled());
  root.write("/proc/sys/kernel/perf_event_max_sample_rate", "100000\n");
  EXPECT_EQ(events.follow_settings(200).size(), 4U);
  EXPECT_EQ(perf.started[3].sample_period, 5'000'000U);
  EXPECT_TRUE(events.follow_settings(200).empty());
  EXPECT_FALSE(events.is_throttled());
}

TEST_F(SamplingEventsTest, ThePeriodSuitsEachCpusTopSpeedAndOnlyEverGrows) {
  perf.counting = {0, 1, 2, 3};
  root.write("/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq", "5000000\n");
  root.write("/sys/devices/system/cpu/cpu1/cpufreq/cpuinfo_max_freq", "2000000\n");
  start(100);
  EXPECT_EQ(perf.started[0].sample_period, 50'000'000U);
  EXPECT_EQ(perf.started[1].sample_period, 20'000'000U);
  second(100);
  perf.gigahertz = 1;
  second(100);
  EXPECT_EQ(perf.started[0].sample_period, 50'000'000U);
  EXPECT_EQ(perf.started[1].sample_period, 30'000'000U);
}

TEST_F(SamplingEventsTest, ASharedCounterIsGivenUpUntilATrialFindsItFree) {
  perf.counting = {0, 1, 2, 3};
  SamplingEvents& events = start();
  perf.counters_taken = true;
  events.give_up_cycles(2, CounterFault::shared);
  for (int i = 0; i < 60; ++i) {
    second();
    ASSERT_EQ(perf.started[0].type, PERF_TYPE_SOFTWARE);
  }
  EXPECT_THAT(events.event_health().reason, HasSubstr("no counter free on CPU 2"));
  perf.counters_taken = false;
  for (int i = 0; i < 120; ++i) second();
  EXPECT_EQ(perf.started[0].type, PERF_TYPE_HARDWARE);
  EXPECT_TRUE(events.event_health().on);
}

TEST_F(SamplingEventsTest, ASilentCounterIsGivenUpForGood) {
  perf.counting = {0, 1, 2, 3};
  SamplingEvents& events = start();
  events.give_up_cycles(1, CounterFault::silent);
  for (int i = 0; i < 100; ++i) second();
  EXPECT_EQ(events.event(), SamplingEvent::cpu_clock);
  EXPECT_THAT(events.event_health().reason, HasSubstr("CPU 1 gave no samples"));
}

TEST_F(SamplingEventsTest, LeavesThePmuToGuestsWhenKvmMediatesIt) {
  perf.counting = {0, 1, 2, 3};
  SamplingEvents& events = start();
  root.write("/sys/module/kvm_amd/parameters/enable_mediated_pmu", "N\n");
  second();
  EXPECT_EQ(events.event(), SamplingEvent::cycles);
  root.write("/sys/module/kvm_amd/parameters/enable_mediated_pmu", "Y\n");
  for (int i = 0; i < 30; ++i) second();
  EXPECT_THAT(events.event_health().fix, HasSubstr("kvm_amd without enable_mediated_pmu"));
  EXPECT_EQ(start().event(), SamplingEvent::cpu_clock);
}

TEST_F(SamplingEventsTest, APmuThatRefusesIsNotCalledAbsent) {
  perf.no_cycles = EOPNOTSUPP;
  EXPECT_THAT(start().event_health().reason, HasSubstr("not supported"));
}

TEST_F(SamplingEventsTest, SaysThatTheKernelHasLoweredItsRateLimit) {
  perf.counting = {0, 1, 2, 3};
  root.write("/proc/sys/kernel/perf_event_max_sample_rate", "100000\n");
  SamplingEvents& events = start();
  root.write("/proc/sys/kernel/perf_event_max_sample_rate", "12000\n");
  second();
  Health health;
  events.report(health);
  EXPECT_THAT(health.features.at(2).reason, HasSubstr("from 100000 to 12000"));
  EXPECT_TRUE(health.features.at(2).on);
}

TEST_F(SamplingEventsTest, SaysHowToRaiseARateLimitThatPausesSampling) {
  perf.counting = {0, 1, 2, 3};
  root.write("/proc/sys/kernel/perf_event_max_sample_rate", "100000\n");
  SamplingEvents& events = start();
  root.write("/proc/sys/kernel/perf_event_max_sample_rate", "1000\n");
  second();
  Health health;
  events.report(health);
  const FeatureState& limit = health.features.at(2);
  EXPECT_FALSE(limit.on);
  EXPECT_THAT(limit.reason, HasSubstr("pauses sampling"));
  EXPECT_THAT(limit.fix, HasSubstr("perf_event_max_sample_rate=100000"));
}

TEST_F(SamplingEventsTest, AnIsolatedCpuGetsNoCallUntilItIsNamedAndNoneAfter) {
  perf.counting = {0, 1, 2, 3};
  isolate("2-3");
  SamplingEvents& events = start();
  second();
  EXPECT_EQ(perf.calls[2] + perf.calls[3], 0);
  EXPECT_THAT(events.left_out_lately(), ElementsAre(2, 3));

  EXPECT_EQ(events.choose({.named = {3}}).at(0).kind, CpuChange::Kind::sampled);
  EXPECT_THAT(events.left_out_lately(), ElementsAre(2, 3));
  EXPECT_TRUE(second().empty());
  EXPECT_THAT(events.left_out_lately(), ElementsAre(2));

  events.choose({});
  EXPECT_TRUE(events.samples_unchosen_cpu());
  EXPECT_EQ(second().at(0).kind, CpuChange::Kind::left_out);
  perf.calls.clear();
  second();
  EXPECT_EQ(perf.calls[2] + perf.calls[3], 0);
}

TEST_F(SamplingEventsTest, AListOfCpusReplacesTheDefault) {
  isolate("3");
  EXPECT_THAT(start(99, {.listed = {{1, 3, 9}}}).left_out_lately(), ElementsAre(0, 2));
  EXPECT_THROW(start(99, {.listed = {{8, 9}}}), UsageError);
  isolate("          (null)");
  EXPECT_TRUE(start().left_out_lately().empty());
}

TEST_F(SamplingEventsTest, AnIsolatedCpuThatWentAndCameIsNoticedWithoutACall) {
  isolate("3");
  const std::string folder = "/sys/devices/system/cpu/cpu3/topology";
  root.write(folder + "/core_id", "3\n");
  start();
  std::filesystem::rename(root.path() + folder, root.path() + folder + ".gone");
  root.write(folder + "/core_id", "3\n");
  const std::vector<CpuChange> changes = second();
  ASSERT_EQ(changes.size(), 2U);
  EXPECT_EQ(changes[1].kind, CpuChange::Kind::online);
  EXPECT_FALSE(changes[1].unsampled_since);
  EXPECT_TRUE(second().empty());
  EXPECT_EQ(perf.calls[3], 0);
}

TEST_F(SamplingEventsTest, RefusalNamesTheSettingAndTheCapability) {
  perf.refusal = EACCES;
  root.write("/proc/sys/kernel/perf_event_paranoid", "3\n");
  root.write("/proc/self/status", "CapEff:\t000000c400000000\n");  // BPF, PERFMON and SYSLOG
  try {
    start();
    FAIL() << "it started";
  } catch (const Error& error) {
    EXPECT_STREQ(error.what(), "cannot sample CPU 0: permission denied");
    EXPECT_EQ(error.cause(), "kernel.perf_event_paranoid is 3, which requires CAP_SYS_ADMIN");
  }
}

}  // namespace
}  // namespace kheat
