#include "daemon/kernel/sampling/sampling_events.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "common/error.h"
#include "tests/unit/kernel/fake_root.h"

namespace kheat {
namespace {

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
    if (attributes.type == PERF_TYPE_HARDWARE && !counting.contains(cpu)) return -ENOENT;
    const int fd = ::open("/dev/null", O_RDONLY | O_CLOEXEC);
    events[fd] = {cpu, attributes};
    return fd;
  }

  int start(int event, int /*program*/) override {
    switch_off(events[event].cpu);
    events[event].running = true;
    started[events[event].cpu] = events[event].attributes;
    return 0;
  }

  std::optional<PerfCount> read(int event) override { return events[event].count; }
  MonoTime now() override { return time; }

  void pass(Nanos length) {
    time += length;
    for (auto& [fd, event] : events) {
      if (!event.running) continue;
      event.count.enabled += length;
      event.count.value += 3 * length.count();
    }
  }

  void switch_off(unsigned cpu) {
    for (auto& [fd, event] : events) event.running &= event.cpu != cpu;
  }

  std::set<unsigned> counting;
  int refusal = 0;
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

  SamplingEvents& start(std::uint32_t frequency = 99) {
    events_.emplace(perf, root.path(), frequency, true).start(7);
    return *events_;
  }

  FakeRoot root;
  FakePerf perf;

 private:
  std::optional<SamplingEvents> events_;
};

TEST_F(SamplingEventsTest, CountsCyclesByFrequencyWhereThereIsAPmu) {
  perf.counting = {0, 1, 2, 3};
  SamplingEvents& events = start();
  EXPECT_EQ(events.event(), SamplingEvent::cycles);
  EXPECT_EQ(perf.started[3].config, PERF_COUNT_HW_CPU_CYCLES);
  EXPECT_TRUE(perf.started[3].freq);
  EXPECT_EQ(perf.started[3].sample_freq, 99U);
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

  const std::vector<CpuChange> changes = events.follow_hotplug();
  ASSERT_EQ(changes.size(), 2U);
  EXPECT_TRUE(changes[1].online);
  EXPECT_EQ(changes[1].time - changes[1].unsampled_since, 700 * kMillisecond);
  perf.pass(kSecond);
  EXPECT_EQ(events.read().at(2).covered, kSecond);
  EXPECT_TRUE(events.follow_hotplug().empty());
}

TEST_F(SamplingEventsTest, ACpuThatWasOfflineAtTheStartIsSampledWhenItComes) {
  set_online("0,2-3");
  SamplingEvents& events = start();
  EXPECT_EQ(events.read().size(), 3U);
  set_online("0-3");
  EXPECT_EQ(events.follow_hotplug().at(0).cpu, 1U);
  EXPECT_EQ(events.read().size(), 4U);
}

TEST_F(SamplingEventsTest, FollowsTheKernelsRateLimitDownAndUp) {
  root.write("/proc/sys/kernel/perf_event_max_sample_rate", "50\n");
  SamplingEvents& events = start();
  EXPECT_EQ(perf.started[0].sample_period, 20'000'000U);
  EXPECT_THAT(events.frequency_health().reason, HasSubstr("perf_event_max_sample_rate is 50"));
  EXPECT_FALSE(events.periods_are_time());
  root.write("/proc/sys/kernel/perf_event_max_sample_rate", "100000\n");
  EXPECT_TRUE(events.follow_frequency(200));
  EXPECT_EQ(perf.started[3].sample_period, 5'000'000U);
  EXPECT_FALSE(events.follow_frequency(200));
  EXPECT_TRUE(events.periods_are_time());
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
