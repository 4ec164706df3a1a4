#include "daemon/service/traces/trace_losses.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace kheat {
namespace {

Window second_of_waits(std::uint64_t kept, std::uint64_t lost) {
  Window window{.covered = kSecond};
  window.tables = {{.measure = kWaits, .lost = lost, .rows = {{{}, {.count = kept}}}}};
  return window;
}

std::vector<std::string> problems_of(const TraceLosses& losses) {
  Health health;
  losses.report(health);
  return health.problems;
}

TEST(TraceLosses, AreAProblemOnlyWhileTheyAreLargeAndRecent) {
  TraceLosses losses;
  losses.add(second_of_waits(9000, 50));
  EXPECT_THAT(problems_of(losses), testing::IsEmpty());

  losses.add(second_of_waits(0, 950));
  EXPECT_THAT(problems_of(losses),
              testing::ElementsAre(testing::ContainsRegex("10% of waits.*trace.wait_threshold")));

  for (int second = 0; second < 180; ++second) losses.add({.covered = kSecond});
  EXPECT_THAT(problems_of(losses), testing::IsEmpty());
}

}  // namespace
}  // namespace kheat
