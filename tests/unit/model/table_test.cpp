#include "daemon/model/table.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <cmath>

#include "daemon/model/wait_causes.h"

namespace kheat {
namespace {

RC_GTEST_PROP(Amounts, QuantilesAreWithinSevenPercent, ()) {
  auto durations = *rc::gen::nonEmpty(rc::gen::container<std::vector<std::int64_t>>(
      rc::gen::inRange<std::int64_t>(0, kDay.count())));
  Amounts amounts;
  for (const std::int64_t duration : durations) amounts.add(amounts_of(duration));
  std::sort(durations.begin(), durations.end());
  for (const double share : {0.5, 0.99}) {
    const double rank = std::ceil(share * static_cast<double>(durations.size()));
    const std::int64_t truth = durations[static_cast<std::size_t>(rank) - 1];
    RC_ASSERT(std::abs(quantile(amounts, share) - truth) <= truth * 7 / 100);
  }
}

std::string_view cause_of_stack(std::initializer_list<std::string_view> functions) {
  std::size_t rule = wait_rules().size();
  for (const std::string_view function : functions) {
    rule = std::min(rule, first_wait_rule(function));
  }
  return rule < wait_rules().size() ? wait_rules()[rule].cause : "";
}

TEST(WaitCauses, WhatWasAskedForOutranksTheMachinery) {
  EXPECT_EQ(cause_of_stack({"io_schedule", "folio_wait_writeback", "ext4_sync_file"}), "fsync");
  EXPECT_EQ(cause_of_stack({"folio_wait_bit_common", "read_pages", "handle_mm_fault"}),
            "page fault");
  EXPECT_EQ(cause_of_stack({"io_schedule", "my_driver_submit"}), "disk I/O");
}

TEST(WaitCauses, ALockOutranksWhatItsWaiterCameToDo) {
  EXPECT_EQ(cause_of_stack({"__mutex_lock.constprop.0", "pipe_read"}), "kernel mutex");
  EXPECT_EQ(cause_of_stack({"down_read", "do_user_addr_fault"}), "kernel rw-semaphore");
}

TEST(WaitCauses, ASimilarNameIsNoMatch) {
  EXPECT_EQ(cause_of_stack({"download_firmware", "pipe_read_stats", ""}), "");
}

}  // namespace
}  // namespace kheat
