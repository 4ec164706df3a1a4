#include "daemon/service/status/sample_totals.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "daemon/model/bounds.h"

namespace kheat {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

void add_seconds(SampleTotals& totals, int seconds, const CpuTally& cpu,
                 const std::map<Bound, std::uint64_t>& bounds = {}) {
  for (int i = 0; i < seconds; ++i) {
    totals.add({.covered = kSecond, .cpus = {cpu}, .bounds = bounds});
  }
}

TEST(SampleTotals, BoundIsAProblemOnlyWhileItHurtsAndASettingLiftsIt) {
  SampleTotals totals;
  add_seconds(totals, 30, {.received = 100}, {{Bound::tree_size, 50}});
  EXPECT_THAT(totals.problems(), IsEmpty());
  add_seconds(totals, 30, {.received = 100}, {{Bound::history_size, 50}});
  EXPECT_THAT(totals.problems(), ElementsAre(HasSubstr("history.max_size")));
  add_seconds(totals, 150, {.received = 100});
  EXPECT_THAT(totals.problems(), IsEmpty());
}

TEST(SampleTotals, LossesAreJudgedAgainstBusySamplesAndNameWhatHelps) {
  SampleTotals totals;
  add_seconds(totals, 30, {.received = 6400, .idle = 6300, .lost = {10, 0, 0, 0}});
  EXPECT_THAT(totals.problems(),
              ElementsAre(testing::AllOf(HasSubstr("10%"), HasSubstr("table_rows"))));

  totals = {};
  add_seconds(totals, 30, {.received = 100, .lost = {0, 0, 0, 10}});
  EXPECT_THAT(totals.problems(), ElementsAre(testing::Not(HasSubstr("table_rows"))));
}

}  // namespace
}  // namespace kheat
