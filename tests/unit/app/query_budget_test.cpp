// Here, and not with the server's tests, because kheatd's `new` does the counting.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <future>
#include <list>

#include "daemon/server/query_pool.h"
#include "tests/unit/deadline.h"

namespace kheat {
namespace {

using testing::HasSubstr;

// Its future holds the error that it ended with, or nothing.
class AwaitedCall final : public Call {
 public:
  ~AwaitedCall() override { ended.set_value(error_); }
  const Peer& peer() const override { return peer_; }
  bool cancelled() const override { return *gone; }
  void send(const google::protobuf::Message&) override {}
  void send_gap(WallTime, WallTime) override {}
  bool backed_up() const override { return false; }
  void when_drained(std::function<void()>) override {}
  void when_finished(std::function<void()>) override {}
  void fail(const Error& error) override { error_ = error.describe(); }

  std::promise<std::string> ended;
  std::shared_ptr<std::atomic<bool>> gone = std::make_shared<std::atomic<bool>>(false);

 private:
  Peer peer_;
  std::string error_;
};

// Of these 80 MB, the glance lane has 20, the recent lane 10 and the dear lane 50.
class QueryBudget : public testing::Test {
 protected:
  QueryBudget() { pool.set_memory(80'000'000); }
  void TearDown() override { open_gate(); }

  std::future<std::string> ask(Lane lane, std::function<void()> work) {
    auto call = std::make_shared<AwaitedCall>();
    std::future<std::string> ended = call->ended.get_future();
    last_is_gone = call->gone;
    pool.proceed(std::move(call), lane, std::move(work));
    return ended;
  }

  // Returns once the work runs and has its memory, which it holds until the gate opens.
  std::future<std::string> hold(Lane lane, std::size_t megabytes) {
    const auto holds = std::make_shared<std::promise<void>>();
    std::future<std::string> ended = ask(lane, [holds, megabytes, opened = opened_] {
      const std::string memory(megabytes * 1'000'000, 'x');
      holds->set_value();
      in_time(opened);
      EXPECT_EQ(memory.back(), 'x');
    });
    in_time(holds->get_future());
    return ended;
  }

  static std::function<void()> taking(std::size_t megabytes) {
    return [megabytes] { EXPECT_EQ(std::string(megabytes * 1'000'000, 'x').back(), 'x'); };
  }

  void open_gate() {
    if (!std::exchange(is_open_, true)) gate_.set_value();
  }

  Health health() const {
    Health all;
    pool.report(all);
    return all;
  }
  void await_count(const std::string& name, std::uint64_t count) const {
    ASSERT_TRUE(eventually([&] { return health().counters.at("queries." + name) == count; }));
  }

  QueryPool pool;
  std::shared_ptr<std::atomic<bool>> last_is_gone;

 private:
  std::promise<void> gate_;
  std::shared_future<void> opened_ = gate_.get_future().share();
  bool is_open_ = false;
};

TEST_F(QueryBudget, CheapQuestionsPassDearOnesThatHoldAllThreadsAndMemory) {
  hold(Lane::dear, 24);
  hold(Lane::dear, 24);
  hold(Lane::recent, 4);
  hold(Lane::recent, 4);
  hold(Lane::recording, 1);
  std::future<std::string> third = ask(Lane::dear, [] {});
  EXPECT_EQ(in_time(ask(Lane::prompt, [] {})), "");
  EXPECT_EQ(in_time(ask(Lane::glance, taking(18))), "");
  EXPECT_EQ(health().counters.at("queries.waiting"), 1U);
  open_gate();
  EXPECT_EQ(in_time(std::move(third)), "");
}

TEST_F(QueryBudget, QueryThatOutgrowsItsLaneIsAnsweredInTheDearOne) {
  EXPECT_EQ(in_time(ask(Lane::recent, taking(40))), "");
  await_count("restarted", 1);
  await_count("memory_bytes", 0);
}

TEST_F(QueryBudget, QueryThatDoesNotFitBesideAnotherWaitsAndIsNotOvertaken) {
  hold(Lane::dear, 30);
  std::atomic<bool> second_is_done = false;
  std::future<std::string> second = ask(Lane::dear, [&] {
    taking(30)();
    second_is_done = true;
  });
  await_count("restarted", 1);
  std::future<std::string> third = ask(Lane::dear, [&] { EXPECT_TRUE(second_is_done); });
  open_gate();
  EXPECT_EQ(in_time(std::move(second)), "");
  EXPECT_EQ(in_time(std::move(third)), "");
}

TEST_F(QueryBudget, QueryThatCanNeverFitIsRefusedWithTheSetting) {
  const auto in_small_pieces = [] { EXPECT_FALSE(std::list<std::int64_t>(3'000'000).empty()); };
  for (const std::function<void()>& work : {taking(60), std::function<void()>(in_small_pieces)}) {
    EXPECT_THAT(in_time(ask(Lane::glance, work)),
                HasSubstr("50 MB of the 80 MB that queries.memory allows"));
  }
  await_count("refused", 2);
  EXPECT_THAT(health().features.at(0).fix, HasSubstr("queries.memory"));
  pool.set_memory(160'000'000);
  EXPECT_EQ(in_time(ask(Lane::glance, taking(60))), "");
}

TEST_F(QueryBudget, MemoryThatIsFreedCanBeTakenAgain) {
  const auto repeatedly = [] {
    for (int i = 0; i < 10; ++i) taking(15)();
  };
  EXPECT_EQ(in_time(ask(Lane::glance, repeatedly)), "");
  await_count("done", 1);
  EXPECT_EQ(health().counters.at("queries.restarted"), 0U);
}

TEST_F(QueryBudget, DearQueriesWaitForUnreadAnswersToGo) {
  pool.add_unsent(QueryPool::kMostUnsentBytes + 1);
  std::future<std::string> dear = ask(Lane::dear, [] {});
  EXPECT_EQ(in_time(ask(Lane::glance, [] {})), "");
  EXPECT_EQ(health().counters.at("queries.waiting"), 1U);
  pool.add_unsent(-1);
  EXPECT_EQ(in_time(std::move(dear)), "");
}

TEST_F(QueryBudget, CancelledQueryLeavesTheQueueWithoutItsTurn) {
  hold(Lane::dear, 1);
  hold(Lane::dear, 1);
  std::future<std::string> queued = ask(Lane::dear, [] { FAIL(); });
  *last_is_gone = true;
  ask(Lane::prompt, [] {});
  EXPECT_EQ(in_time(std::move(queued)), "");
}

}  // namespace
}  // namespace kheat
