#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "daemon/export/html/steps.h"
#include "daemon/query/estimate/quick_archive.h"
#include "daemon/query/findings/why.h"
#include "daemon/query/views/views.h"
#include "tests/unit/query/past.h"

namespace kheat {
namespace {

constexpr QuickArchive::Budget kEightWindows{.samples = 0, .windows = 8};

// Windows of a minute, which count how many of them are read with their stacks.
class RolledUpPast : public Past {
 public:
  mutable std::size_t read_whole = 0;

  void add_minute(std::vector<Samples> all) {
    for (Samples& samples : all) samples.count *= 60;
    Window& window = add(all);
    window.end = window.start + kMinute;
    window.covered = kMinute;
    skip(kMinute - kSecond);
  }

  void scan(TimeRange range, const Needs& needs, const Visit& visit) const override {
    Past::scan(range, needs, [&](const WindowPtr& window) {
      read_whole += needs.functions ? 1 : 0;
      return visit(window);
    });
  }
};

std::map<std::string, std::pair<std::uint64_t, double>> costs_by(const std::string& by,
                                                                 const QueryInput& input) {
  v1::TopRequest request;
  request.set_by(by);
  const v1::TopAnswer answer = top_view(request, input);
  std::map<std::string, std::pair<std::uint64_t, double>> costs;
  for (const v1::TopRow& row : answer.rows()) {
    const std::uint64_t samples = row.has_charged() ? row.charged() : row.self();
    if (samples == 0) continue;
    costs[row.name()] = {samples, row.has_charged() ? row.charged_cores() : row.self_cores()};
  }
  return costs;
}

RC_GTEST_PROP(QuickArchive, EstimateKeepsTheTotalsOfModulesSubsystemsAndContexts, ()) {
  const std::vector<Samples> kinds{{"a b=memory"},
                                   {"a c=network"},
                                   {"a xfs/write"},
                                   {"a d=filesystem:ext4"},
                                   {"nft/chain", 1, Context::softirq},
                                   {"app:main", 1, Context::user},
                                   {"other:main", 1, Context::user}};
  RolledUpPast past;
  for (int minutes = *rc::gen::inRange(9, 40); minutes > 0; --minutes) {
    std::vector<Samples> all{{"a steady"}};
    for (Samples samples : kinds) {
      samples.count = *rc::gen::inRange(0, 9);
      if (samples.count > 4) all.push_back(samples);
    }
    past.add_minute(all);
    if (*rc::gen::inRange(0, 9) == 0) past.skip(kHour);
  }
  const QueryInput input = past.input();
  const QuickArchive quick(input, {}, kEightWindows);
  RC_ASSERT(quick.reading() == QuickArchive::Reading::estimate);
  for (const char* by : {"module", "subsystem", "syscall", "context"}) {
    RC_ASSERT(costs_by(by, quick.input()) == costs_by(by, input));
  }
}

TEST(QuickArchive, OneOddMinuteInADayKeepsItsStackAndItsFinding) {
  RolledUpPast past;
  for (int minute = 0; minute < 1440; ++minute) {
    std::vector<Samples> all{{"app:main", 50U + minute % 3, Context::user}};
    if (minute == 777) all.push_back({"kthread hog/spin", 90, Context::kthread, 2, "hogd"});
    past.add_minute(all);
  }
  const QueryInput input = past.input();
  const QuickArchive quick(input, {}, kEightWindows);
  EXPECT_EQ(costs_by("function", quick.input()), costs_by("function", input));
  EXPECT_EQ(past.read_whole, 8 + 1440);
  const v1::WhyAnswer why = why_view({}, quick.input());
  ASSERT_EQ(why.rows_size(), 1);
  EXPECT_EQ(why.rows(0).module(), "hog");
  EXPECT_EQ(wall_from_ns(why.rows(0).since_unix_ns()), Past::kStart + 777 * kMinute);
  EXPECT_EQ(wall_from_ns(why.rows(0).until_unix_ns()), Past::kStart + 778 * kMinute);
}

TEST(QuickArchive, EstimatesOnlyWhereThatIsNeededAndCanBeRight) {
  RolledUpPast past;
  for (int minute = 0; minute < 20; ++minute) past.add_minute({{"a b"}});
  const QueryInput input = past.input();
  const auto reading = [&](const v1::Filter& filter, QuickArchive::Budget budget) {
    return QuickArchive(input, filter, budget).reading();
  };
  EXPECT_EQ(reading({}, {}), QuickArchive::Reading::whole);
  EXPECT_EQ(reading({}, {.samples = 0}), QuickArchive::Reading::rollups);
  v1::Filter by_function;
  by_function.add_functions("b");
  EXPECT_EQ(reading(by_function, kEightWindows), QuickArchive::Reading::rollups);
  v1::Filter by_pid;
  by_pid.add_pids(1);
  EXPECT_EQ(reading(by_pid, kEightWindows), QuickArchive::Reading::whole);
}

RC_GTEST_PROP(TimelineSteps, CoverTheRangeInFewStepsThatEndOnWindows, ()) {
  const Nanos window = *rc::gen::element<Nanos>(10ms, 125ms, 1s, 1min, 10min);
  const auto moment = [&] {
    return Past::kStart +
           *rc::gen::inRange<std::int64_t>(0, 1000) * window * *rc::gen::element(1, 7, 1000) / 3;
  };
  const WallTime from = moment();
  const TimeRange extent{from, from + (moment() - Past::kStart) + 1ms};
  const TimelineSteps steps = steps_over(extent, extent, window);
  RC_ASSERT(steps.ranges.size() <= 241U);
  WallTime reached = extent.from;
  for (const TimeRange step : steps.ranges) {
    RC_ASSERT(step.from == reached && step.to > step.from);
    RC_ASSERT(step.to == extent.to || step.to.time_since_epoch() % window == 0ns);
    reached = step.to;
  }
  RC_ASSERT(reached == extent.to);
}

}  // namespace
}  // namespace kheat
