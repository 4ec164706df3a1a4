#include "daemon/kernel/sampling/cpu_accounting.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <random>

#include "daemon/kernel/sampling/cpu_speeds.h"

namespace kheat {
namespace {

constexpr std::uint64_t kPeriodAt99Hz = (kSecond / 99).count();
constexpr CpuReading kSecondOfClock{0, kSecond.count(), kSecond, kSecond, kPeriodAt99Hz, 1e9};

DrainedCpu saw(std::uint64_t samples, std::uint64_t busy_samples) {
  return {.raw = {.busy_period = busy_samples * kPeriodAt99Hz},
          .all_samples = samples,
          .all_period = samples * kPeriodAt99Hz};
}

TEST(CpuAccounting, SamplesThatSlipIntoTheNextWindowAreNotUnseen) {
  CpuAccounting accounting;
  for (const std::uint64_t samples : {98, 100, 99, 98, 99, 100}) {
    EXPECT_EQ(accounting.settle(saw(samples, samples), kSecondOfClock, {}, {}).tally.unseen, 0U);
  }
}

TEST(CpuAccounting, WithheldSamplesAddUpToTheCount) {
  CpuAccounting accounting;
  std::uint64_t unseen = 0;
  for (int second = 0; second < 10; ++second) {
    unseen += accounting.settle(saw(9, 9), kSecondOfClock, {}, {}).tally.unseen;
  }
  EXPECT_NEAR(static_cast<double>(unseen), 900, 2);
  EXPECT_FALSE(accounting.was_paused());
}

TEST(CpuAccounting, AClockThatIsPausedAtRestLosesOnlyTheWorkThatItMisses) {
  CpuAccounting accounting(CpuTimes{});
  CpuReading stopped = kSecondOfClock;
  stopped.counted = 0;
  EXPECT_EQ(accounting.settle({}, stopped, CpuTimes{kSecond}, {}).tally.unseen, 0U);
  EXPECT_TRUE(accounting.was_paused());
  EXPECT_EQ(accounting.settle(saw(20, 5), stopped, CpuTimes{1890ms}, {}).tally.unseen, 5U);
}

TEST(CpuAccounting, SamplesThatOneWindowMissedNeverMakeTheNextMoreThanOneCpu) {
  for (const SamplingEvent event : {SamplingEvent::cpu_clock, SamplingEvent::cycles}) {
    CpuAccounting accounting(CpuTimes{});
    CpuSpeeds speeds;
    // The CPU never rests. A pause takes the samples, and with cycles the count as well.
    for (const std::uint64_t samples : {60, 99, 99, 20, 85, 85, 99}) {
      CpuReading reading = kSecondOfClock;
      if (event == SamplingEvent::cycles) reading.counted = samples * kPeriodAt99Hz;
      const RawCpu cpu = accounting.settle(saw(samples, samples), reading, CpuTimes{},
                                           {.event = event, .throttled = true});
      const double nanos =
          static_cast<double>(samples * kPeriodAt99Hz) / speeds.speed_in(cpu, event);
      EXPECT_LE(nanos / 1e9, 1.000001) << name_of(event) << ", " << samples << " samples";
      if (samples == 99) {
        EXPECT_NEAR(nanos / 1e9, 1, 0.001);
      }
    }
  }
}

// The share of a CPU's count that its samples' weights add up to, when the rate changes at random
// after one drain in three. Some drains are brief, as when a client cuts a window.
double weighed_share(SamplingEvent event, double counted_share, unsigned seed) {
  std::mt19937 random(seed);
  CpuAccounting accounting;
  std::uint32_t rate = 19;
  std::uint64_t into_period = 0;
  double counted = 0;
  double weighed = 0;
  for (int drain = 0; drain < 3000; ++drain) {
    const Nanos length = drain % 5 == 4 ? Nanos(random() % 100'000'000) : kSecond;
    const auto count = static_cast<std::uint64_t>(scaled(length, counted_share).count());
    const auto period = static_cast<std::uint64_t>(1e9 / (rate - 0.382));
    const std::uint64_t samples = (into_period + count) / period;
    into_period = (into_period + count) % period;
    const RawCpu cpu =
        accounting.settle({.raw = {.busy_period = samples * period},
                           .all_samples = samples,
                           .all_period = samples * period},
                          {0, count, length, length, period, 1e9, rate}, {}, {event});
    EXPECT_EQ(cpu.tally.unseen - cpu.starved, 0U) << "seed " << seed << ", drain " << drain;
    counted += static_cast<double>(count);
    weighed += static_cast<double>(samples * period) * accounting.stretch();
    if (random() % 3 != 0) continue;
    rate = std::array{19U, 99U, 299U, 5U}.at(random() % (event == SamplingEvent::cycles ? 3 : 4));
    into_period = 0;
    accounting.restart_period();
  }
  return weighed / counted;
}

TEST(CpuAccounting, WeightsAddUpToTheTimeHoweverOftenTheRateChanges) {
  for (unsigned seed = 0; seed < 5; ++seed) {
    EXPECT_NEAR(weighed_share(SamplingEvent::cpu_clock, 1, seed), 1, 0.003);
    EXPECT_NEAR(weighed_share(SamplingEvent::cycles, 1, seed), 1, 0.001);
    // Most drains of such a CPU have no sample.
    EXPECT_NEAR(weighed_share(SamplingEvent::cycles, 0.01, seed), 1, 0.01);
  }
}

TEST(CpuAccounting, HoursOfWorkWithoutASampleAreNotBlamedOnTheNextOne) {
  CpuAccounting accounting;
  const CpuReading reading{0, kPeriodAt99Hz / 2, kSecond, kSecond, kPeriodAt99Hz, 1e9, 99};
  for (int second = 0; second < 3600; ++second) {
    accounting.settle({}, reading, {}, {SamplingEvent::cycles});
    accounting.restart_period();
  }
  accounting.settle(saw(1, 1), reading, {}, {SamplingEvent::cycles});
  EXPECT_LT(accounting.stretch() / 99, 0.21);
}

TEST(CpuAccounting, WithheldSamplesAreMissingTimeAndAddNoWeightToTheOthers) {
  CpuAccounting accounting;
  CpuReading reading = kSecondOfClock;
  reading.auto_rate = 99;
  accounting.settle(saw(59, 59), reading, {}, {});
  const RawCpu cpu = accounting.settle(saw(59, 59), reading, {}, {});
  EXPECT_NEAR(accounting.stretch(), 1, 0.001);
  EXPECT_EQ(cpu.tally.missing, 40 * Nanos(kPeriodAt99Hz));
}

TEST(CpuAccounting, BusyTimeLeavesOutIdleIowaitAndSteal) {
  const auto before =
      parse_cpu_times("cpu  9 9 9 9 9 9 9 9\ncpu3 1 0 1 100 10 0 0 5 0 0\nintr 1\n");
  const auto after =
      parse_cpu_times("cpu  9 9 9 9 9 9 9 9\ncpu3 9 0 9 130 20 0 0 20 0 0\nintr 1\n");
  CpuAccounting accounting(before.at(3));
  const RawCpu cpu = accounting.settle({}, kSecondOfClock, after.at(3), {});
  EXPECT_EQ(cpu.busy_time, 450 * kMillisecond);
  EXPECT_EQ(cpu.tally.steal, 150 * kMillisecond);
}

// A CPU with a top speed of 4 GHz and a cycles counter, simulated in steps of 0.1 ms.
struct ModelCpu {
  double gigahertz = 4;
  int cycle = 1000;  // a task works for `work` steps of these
  int work = 1000;
  int handlers = 0;    // and then, for these, interrupt handlers do
  int polling = 0;     // and then the idle loop spins for these, before the CPU halts
  double running = 1;  // the share of the time for which there is a counter
  bool counts = true;
  bool interrupts = true;
  bool without_nmi = false;
};

struct Reported {
  double cores = 0;  // in the task's and the handlers' samples
  double unseen_cores = 0;
  std::optional<CounterFault> fault;
};

Reported run_model(const ModelCpu& model, int seconds) {
  constexpr Nanos kStep = 100us;
  constexpr std::uint64_t kPeriod = 4'000'000'000 / 99;
  CpuAccounting accounting(CpuTimes{});
  CpuSpeeds speeds;
  Reported reported;
  Nanos rest{};
  std::uint64_t into_period = 0;
  for (int second = 0, step = 0; second < seconds; ++second) {
    DrainedCpu drained;
    CpuReading reading{.covered = kSecond, .period = kPeriod, .top_speed = 4e9};
    for (; step < (second + 1) * (kSecond / kStep); ++step) {
      const int phase = step % model.cycle;
      const int busy = model.work + model.handlers;
      if (phase >= busy) rest += kStep;
      if (step % 37 >= 37 * model.running) continue;
      reading.running += kStep;
      if (!model.counts || phase >= busy + model.polling) continue;
      const auto cycles = static_cast<std::uint64_t>(model.gigahertz * kStep.count());
      reading.counted += cycles;
      into_period += cycles;
      if (into_period < kPeriod || !model.interrupts) continue;
      into_period -= kPeriod;
      ++drained.all_samples;
      drained.all_period += kPeriod;
      if (phase < (model.without_nmi ? model.work : busy)) drained.raw.busy_period += kPeriod;
    }
    const RawCpu cpu = accounting.settle(drained, reading, CpuTimes{rest / 10ms * 10ms},
                                         {SamplingEvent::cycles, false, model.without_nmi});
    reported.cores += static_cast<double>(drained.raw.busy_period) /
                      speeds.speed_in(cpu, SamplingEvent::cycles) / 1e9 / seconds;
    reported.unseen_cores += static_cast<double>(cpu.tally.unseen) / 99 / seconds;
    if (!reported.fault) reported.fault = accounting.lasting_fault();
  }
  return reported;
}

TEST(CycleAccounting, AnyLoadAtAnySpeedReadsAsItsTime) {
  for (const double gigahertz : {0.8, 2.5, 4.0, 4.3}) {
    // Steady, bursts of 10 ms and of 100 ms, and 0.3% busy.
    for (const auto& [work, cycle] : {std::pair(997, 997), {100, 937}, {1000, 9973}, {3, 937}}) {
      for (const int polling : {0, 2, cycle}) {
        // With idle cycles and a slow clock, so little work gets too few samples to judge.
        if (work == 3 && polling > 0 && gigahertz < 4) continue;
        const int seconds = work == 3 ? 400 : 60;
        const Reported reported = run_model(
            {.gigahertz = gigahertz, .cycle = cycle, .work = work, .polling = polling}, seconds);
        const double truth = static_cast<double>(work) / cycle;
        SCOPED_TRACE(testing::Message() << gigahertz << " GHz, " << work << ", polls " << polling);
        EXPECT_NEAR(reported.cores / truth, 1, 0.1);
        EXPECT_LT(reported.unseen_cores, truth / 100);
        EXPECT_FALSE(reported.fault);
      }
    }
  }
}

TEST(CycleAccounting, WithoutAnNmiATaskDoesNotPayForTheHandlersThatSamplesMiss) {
  const ModelCpu model{
      .gigahertz = 2, .cycle = 997, .work = 50, .handlers = 300, .without_nmi = true};
  EXPECT_NEAR(run_model(model, 60).cores, 0.05, 0.005);
}

TEST(CycleAccounting, WorkThatACounterMissesAfterAPauseAtRestIsUnseen) {
  // Each second has 40 ms of work, of which half is sampled, and ten samples at rest.
  CpuAccounting accounting(CpuTimes{});
  std::uint64_t unseen = 0;
  for (int second = 1; second <= 20; ++second) {
    const RawCpu cpu = accounting.settle(
        saw(12, 2), {0, 12 * kPeriodAt99Hz, kSecond, kSecond, kPeriodAt99Hz, 1e9},
        CpuTimes{second * 960ms}, {.event = SamplingEvent::cycles, .without_nmi = true});
    unseen += cpu.tally.unseen;
  }
  EXPECT_NEAR(static_cast<double>(unseen), 40, 2);
}

TEST(CycleAccounting, WithAnNmiSamplesStandForTheWorkThatAPauseAtRestCost) {
  CpuAccounting accounting(CpuTimes{});
  CpuSpeeds speeds;
  speeds.speed_in(
      accounting.settle(saw(99, 99), kSecondOfClock, CpuTimes{}, {.event = SamplingEvent::cycles}),
      SamplingEvent::cycles);
  // From now on each second has 200 ms of work, of which a quarter is sampled, and 50 idle samples.
  for (int second = 1; second <= 20; ++second) {
    const RawCpu cpu =
        accounting.settle(saw(55, 5), {0, 55 * kPeriodAt99Hz, kSecond, kSecond, kPeriodAt99Hz, 1e9},
                          CpuTimes{second * 800ms}, {.event = SamplingEvent::cycles});
    const double nanos = 5.0 * kPeriodAt99Hz / speeds.speed_in(cpu, SamplingEvent::cycles);
    EXPECT_NEAR(nanos / 1e9, 0.2, 0.025);
    EXPECT_EQ(cpu.tally.unseen, 0U);
  }
}

TEST(CycleAccounting, ALoadKeepsItsTimeInTheSecondsAfterItsClockChanges) {
  constexpr std::uint64_t kPeriod = 40'000'000;
  CpuAccounting accounting(CpuTimes{});
  CpuSpeeds speeds;
  Nanos rest{};
  // 400 ms of work in each second.
  for (const std::uint64_t gigahertz : {1, 1, 1, 1, 4, 4, 4, 4, 1, 1, 3}) {
    const std::uint64_t cycles = gigahertz * 400'000'000;
    const DrainedCpu drained{
        .raw = {.busy_period = cycles}, .all_samples = cycles / kPeriod, .all_period = cycles};
    const RawCpu cpu = accounting.settle(drained, {0, cycles, kSecond, kSecond, kPeriod, 4e9},
                                         CpuTimes{rest += 600ms}, {SamplingEvent::cycles});
    const double nanos = static_cast<double>(cycles) / speeds.speed_in(cpu, SamplingEvent::cycles);
    EXPECT_NEAR(nanos / 1e9, 0.4, 0.05) << gigahertz;
  }
}

TEST(CycleAccounting, WhatASharedCounterMissesIsUnseenAndNobodysCost) {
  const Reported reported = run_model({.cycle = 997, .work = 800, .running = 0.25}, 10);
  EXPECT_NEAR(reported.cores, 0.21, 0.03);
  EXPECT_NEAR(reported.cores + reported.unseen_cores, 0.8, 0.02);
  EXPECT_EQ(reported.fault, CounterFault::shared);
}

TEST(CycleAccounting, ABusyCpuWithoutSamplesIsNeverIdle) {
  for (const int work : {997, 50}) {
    for (const auto& [model, fault] :
         {std::pair(ModelCpu{.cycle = 997, .work = work, .running = 0}, CounterFault::shared),
          {{.cycle = 997, .work = work, .counts = false}, CounterFault::silent},
          {{.cycle = 997, .work = work, .interrupts = false}, CounterFault::silent}}) {
      const Reported reported = run_model(model, 30);
      EXPECT_NEAR(reported.unseen_cores * 997 / work, 1, 0.15) << work;
      EXPECT_EQ(reported.fault, fault) << work;
    }
  }
}

}  // namespace
}  // namespace kheat
