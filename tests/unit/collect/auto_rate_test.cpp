#include "daemon/collect/auto_rate.h"

#include <gmock/gmock.h>

namespace kheat {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

// A host that has been calm for a minute, with one window a second.
class AutoRateTest : public testing::Test {
 protected:
  AutoRateTest() {
    for (int i = 0; i < 60; ++i) second();
  }

  CpuRates second() {
    now += kSecond;
    std::vector<RawCpu> cpus;
    cpus.reserve(busy.size());
    for (const double share : busy) {
      cpus.push_back({.tally = {.cpu = static_cast<std::uint16_t>(cpus.size()), .covered = kSecond},
                      .busy_time = scaled(kSecond, share)});
    }
    rate.note_cpus(cpus, event);
    return rate.choose(now);
  }

  void load(ImageKind kind) {
    rate.note_loads(std::vector<Event>{{{}, EventKind::load, "zfs", kind}}, now);
  }

  // The share of an hour that is at this rate, if `act` comes after every window.
  double share_at(std::uint32_t frequency, const std::function<void()>& act) {
    int seconds = 0;
    for (int i = 0; i < 3600; ++i) {
      act();
      seconds += rate.choose(now).busy == frequency ? 1 : 0;
      second();
    }
    return seconds / 3600.0;
  }

  MonoTime now{kHour};
  AutoRate rate{now};
  std::vector<double> busy{1, 0.02};
  SamplingEvent event = SamplingEvent::cpu_clock;
};

TEST_F(AutoRateTest, ACalmHostGets19HzAndItsIdleCpusLess) {
  const CpuRates rates = second();
  EXPECT_EQ(std::pair(rates.of(0), rates.of(1)), std::pair(19U, 5U));
  EXPECT_THAT(rate.state().time_at, ElementsAre(56 * kSecond, 5 * kSecond, 0ns));
}

TEST_F(AutoRateTest, ACpuWakesAfterOneWindowAndIsIdleAgainAfterTen) {
  busy[1] = 0.2;
  EXPECT_THAT(second().idle_cpus, IsEmpty());
  busy[1] = 0;
  for (int i = 0; i < 9; ++i) EXPECT_THAT(second().idle_cpus, IsEmpty());
  EXPECT_THAT(second().idle_cpus, ElementsAre(1));
}

TEST_F(AutoRateTest, CyclesKeepOneRateSinceTheyStopOnAnIdleCpu) {
  event = SamplingEvent::cycles;
  EXPECT_EQ(second().of(1), 19U);
}

TEST_F(AutoRateTest, ANeedRaisesEveryCpuAtOnceAndEndsUnlessItIsRepeated) {
  EXPECT_FALSE(rate.must_rise(now));
  rate.raise({RateLevel::full, "of a test"}, now);
  ASSERT_TRUE(rate.must_rise(now));
  EXPECT_EQ(rate.choose(now).of(1), 99U);
  EXPECT_EQ(rate.state().need.reason, "of a test");
  EXPECT_FALSE(rate.must_rise(now));
  for (int i = 0; i < 4; ++i) EXPECT_EQ(second().busy, 99U);
  EXPECT_EQ(second().busy, 19U);
  EXPECT_EQ(rate.state().need.reason, "");
}

TEST_F(AutoRateTest, EvidenceIsTakenFasterOnBusyCpusAndLessSoOnALargeHost) {
  rate.raise({RateLevel::evidence}, now);
  const CpuRates rates = rate.choose(now);
  EXPECT_EQ(std::pair(rates.of(0), rates.of(1)), std::pair(299U, 99U));
  busy.assign(256, 1);
  EXPECT_EQ(second().busy, 149U);
  EXPECT_EQ(second().busy, 99U);
}

TEST_F(AutoRateTest, ACostThatHoversAtAThresholdDoesNotKeepTheEvidenceRate) {
  EXPECT_LT(share_at(299, [this] { rate.raise({RateLevel::evidence}, now); }), 0.12);
}

TEST_F(AutoRateTest, EndlessBpfLoadsLeaveTheHostCalmButAModuleAlwaysCounts) {
  load(ImageKind::trampoline);
  EXPECT_FALSE(rate.must_rise(now));
  load(ImageKind::bpf);
  EXPECT_TRUE(rate.must_rise(now));
  EXPECT_GT(share_at(19, [this] { load(ImageKind::bpf); }), 0.88);
  EXPECT_EQ(share_at(99, [this] { load(ImageKind::module); }), 1);
  EXPECT_EQ(rate.state().need.reason, "module zfs was loaded");
}

}  // namespace
}  // namespace kheat
