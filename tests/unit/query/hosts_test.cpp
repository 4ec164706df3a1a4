#include "daemon/query/engine/hosts.h"

#include <gmock/gmock.h>

#include <cmath>

#include "daemon/export/export.h"
#include "daemon/model/host_set.h"
#include "daemon/query/findings/why.h"
#include "daemon/query/views/diff.h"
#include "daemon/query/views/views.h"
#include "tests/unit/query/measured_past.h"

namespace kheat {
namespace {

// The same pid runs on both: on db1 at 20% for 4 s, and on db2 at 50% for the last second alone.
class TwoHosts : public testing::Test {
 protected:
  TwoHosts() {
    for (int second = 0; second < 4; ++second) db1_.add({{"main xfs/read", 20}});
    db2_.skip(3 * kSecond);
    db2_.add({{"main xfs/read", 50}});
  }

  QueryInput both() const { return {hosts_, *hosts_.extent()}; }

  v1::TopAnswer top(const std::string& by, const std::string& host = "*") {
    request_.set_by(by);
    request_.mutable_filter()->clear_hosts();
    request_.mutable_filter()->add_hosts(host);
    return top_view(request_, on_hosts(both(), request_.filter()));
  }

  Past db1_;
  Past db2_;
  HostSet hosts_{{{"db1", &db1_}, {"db2.example.com", &db2_}}};
  v1::TopRequest request_;
};

TEST_F(TwoHosts, EachCountsOverItsOwnTimeAsItDoesAlone) {
  const v1::TopAnswer answer = top("host");
  EXPECT_DOUBLE_EQ(row_named(answer, "db1").self_cores(), 0.2);
  EXPECT_DOUBLE_EQ(row_named(answer, "db2.example.com").self_cores(), 0.5);
  EXPECT_DOUBLE_EQ(top("function", "DB2").matched_cores(), 0.5);
  EXPECT_EQ(answer.coverage().covered_seconds(), 4);
  EXPECT_EQ(answer.coverage().cpus(), 4);
  EXPECT_EQ(answer.coverage().samples(), 130);
  EXPECT_DOUBLE_EQ(answer.coverage().busy_cores(), 0.7);
}

TEST_F(TwoHosts, FunctionsAndModulesAddUpByName) {
  EXPECT_DOUBLE_EQ(row_named(top("function"), "main").total_cores(), 0.7);
  EXPECT_EQ(row_named(top("function"), "read").self(), 130);
  EXPECT_DOUBLE_EQ(row_named(modules_view({}, both()), "xfs").charged_cores(), 0.7);
  EXPECT_DOUBLE_EQ(row_named(tree_view({}, both()), "read").total_cores(), 0.7);
}

TEST_F(TwoHosts, TasksAndCpusStayApart) {
  for (const char* by : {"process", "thread", "cgroup", "container", "pod", "cpu"}) {
    const v1::TopAnswer answer = top(by);
    ASSERT_EQ(answer.rows_size(), 2) << by;
    EXPECT_EQ(answer.rows(0).host(), "db2.example.com") << by;
    EXPECT_DOUBLE_EQ(answer.rows(1).self_cores(), 0.2) << by;
  }
  request_.mutable_filter()->add_pids(1);
  EXPECT_THROW(top("function"), Error);
  EXPECT_EQ(top("function", "db1").matched(), 80);
}

TEST_F(TwoHosts, ATrendAddsUpTheHostsOfEachStep) {
  request_.set_trend_steps(4);
  EXPECT_THAT(row_named(top("function"), "read").trend(),
              testing::Pointwise(testing::FloatEq(), {0.2F, 0.2F, 0.2F, 0.7F}));
  const v1::TopRow db2 = row_named(top("host"), "db2.example.com");
  EXPECT_TRUE(std::isnan(db2.trend(0)));
  EXPECT_FLOAT_EQ(db2.trend(3), 0.5F);
}

TEST_F(TwoHosts, CountsOfEventsAreNeverScaled) {
  const Measure faults = event_measure("page-faults");
  for (int second = 0; second < 3; ++second) add_measured(db1_, faults, {{"fault", 10, 10}});
  add_measured(db2_, faults, {{"fault", 7, 7}});
  request_.mutable_filter()->add_events("page-faults");
  EXPECT_EQ(top("function").rows(0).self_count(), 37);
  EXPECT_EQ(top("function").coverage().count(), 37);
  EXPECT_DOUBLE_EQ(row_named(top("host"), "db2.example.com").self_cores(), 7);
}

TEST_F(TwoHosts, AHostWithoutTheMeasureIsListedAndLeftOut) {
  add_measured(db2_, kLockWaits, {{"lock", 3, kTenth}});
  request_.mutable_filter()->set_measure("locks");
  const v1::TopAnswer answer = top("function");
  EXPECT_DOUBLE_EQ(answer.matched_cores(), 0.1);
  EXPECT_EQ(answer.coverage().hosts(0).covered_seconds(), 0);
  request_.mutable_filter()->set_measure("interrupts");
  EXPECT_THROW(top("function"), Error);
}

TEST_F(TwoHosts, FoldedStacksHoldTheSamplesAsTheyWere) {
  EXPECT_EQ(export_folded({}, both(), "host").content(),
            "db1;main_[k];read_[k] 80\ndb2.example.com;main_[k];read_[k] 50\n");
  EXPECT_THAT(export_folded({}, both(), "process").content(), testing::HasSubstr("worker on db1;"));
}

TEST_F(TwoHosts, EventsAreInOrderOfTimeWithTheirHosts) {
  db1_.happened = {{Past::kStart, EventKind::load, "a"}, {Past::kStart + 3s, EventKind::load, "c"}};
  db2_.happened = {{Past::kStart + 2s, EventKind::load, "b"}};
  v1::EventsRequest request;
  request.set_limit(2);
  const v1::EventsAnswer answer = events_view(request, both());
  EXPECT_THAT(row_names(answer), testing::ElementsAre("b", "c"));
  EXPECT_EQ(answer.rows(0).host(), "db2.example.com");
  EXPECT_EQ(answer.omitted(), 1);
}

TEST_F(TwoHosts, AViewOfOneHostNamesThemAll) {
  EXPECT_THAT([&] { why_view({}, both()); },
              testing::Throws<Error>(testing::Property(
                  &Error::cause, "the recordings are of 2 hosts: db1 and db2.example.com")));
  EXPECT_THROW(top("function", "db3"), UsageError);
}

TEST_F(TwoHosts, TheNoiseOfASumIsThatOfItsCoarsestHost) {
  const v1::DiffRow row = row_named(diff_view({}, both(), both()), "read");
  EXPECT_DOUBLE_EQ(row.before_cores(), 0.7);
  // A sample of db2 is 1% of a CPU.
  EXPECT_NEAR(row.noise_cores(), 3 * std::sqrt(0.7 * 0.02), 1e-9);
}

}  // namespace
}  // namespace kheat
