#include "daemon/push/pusher.h"

#include <gmock/gmock.h>

#include <filesystem>
#include <set>

#include "common/error.h"
#include "daemon/base/files.h"
#include "daemon/push/pushes.h"
#include "daemon/store/history/redating.h"
#include "tests/unit/push/decoded.h"
#include "tests/unit/store/store_testing.h"

namespace kheat {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// Notes the longest windows that each scan would take.
class WatchedStore final : public Store {
 public:
  explicit WatchedStore(std::unique_ptr<Store> store) : store_(std::move(store)) {}

  void scan(TimeRange range, const Needs& needs, const Visit& visit) const override {
    steps.insert(needs.step);
    store_->scan(range, needs, visit);
  }
  std::optional<TimeRange> extent() const override { return store_->extent(); }
  Resolution resolution(TimeRange range) const override { return store_->resolution(range); }
  std::vector<Event> events(TimeRange range) const override { return store_->events(range); }
  std::optional<std::string> blob(BlobId id) const override { return store_->blob(id); }
  WindowPtr append(Window window) override { return store_->append(std::move(window)); }
  void flush() override { store_->flush(); }
  void reconfigure(const StoreOptions& options) override { store_->reconfigure(options); }
  std::vector<Redating> redatings() const override { return store_->redatings(); }
  void report(Health& health) const override { store_->report(health); }

  mutable std::set<Nanos> steps;

 private:
  std::unique_ptr<Store> store_;
};

// A daemon's store and pusher, and a receiver, in made-up time.
class Push : public testing::Test {
 protected:
  using Times = std::map<std::string, std::int64_t>;  // by module, which is "" for user code

  Push() { start(); }

  void start() {
    wake_ = now_;
    store_ = std::make_unique<WatchedStore>(open_store(options_, now_ + clock_error_));
    const std::string path = options_.state_dir.empty() ? "" : folder_.file("push-1.queue");
    const auto post = [this](const Endpoint&, const PostRequest& it) { return receive(it.body); };
    pusher_.emplace(Pusher::Setup{*store_, path, post, {}, [this] { return mono(); }, seed_},
                    load_push_queue(path).value_or(PushQueue{}), 0);
    pusher_->aim_at({{.interval = interval_}, 1, "collector"});
  }
  // The pusher gets no chance to finish.
  void restart(Nanos downtime = {}) {
    pusher_.reset();
    store_.reset();
    now_ += downtime;
    start();
  }

  MonoTime mono() const { return mono_from_ns(ns_of(wake_)); }

  void feed_for(Nanos time, Nanos window) {
    for (const WallTime end = now_ + time; now_ < end; now_ += window) {
      const WindowPtr fed = store_->append(host_.window(now_ + clock_error_, window));
      for (const Row& row : fed->rows) {
        fed_[in_kernel(row.context) ? fed->catalog->images[row.charged].name : ""] +=
            row.weight.value;
      }
      if (window > kSecond) store_->flush();
    }
  }
  void run_for(Nanos time, Nanos window = kSecond) {
    for (const WallTime end = now_ + time; now_ < end;) {
      feed_for(window, window);
      while (wake_ <= now_) {
        wake_ += std::max(pusher_->step(), window / 20);
      }
    }
  }
  void catch_up(Nanos window = kSecond) {
    status_ = 200;
    for (int i = 0; i < 500 && (progress().lag > 2 * interval_ || !progress().failure.empty());
         ++i) {
      run_for(window, window);
    }
    pusher_->finish();
    EXPECT_EQ(progress().lag, 0ns);
  }
  void expect_all_sent_once(Nanos window = kSecond) {
    catch_up(window);
    EXPECT_EQ(received_, fed_);
    EXPECT_EQ(progress().expired + progress().refused, 0ns);
    EXPECT_THAT(problems(), IsEmpty());
  }

  PostOutcome receive(const std::string& body) {
    const auto request = gunzipped<otlp::Request>(body);
    attempts_.push_back(wake_);
    if (!request.resources().empty()) bodies_.push_back(body);
    PostOutcome outcome{.status = judge_ ? judge_(request) : status_, .response = response_};
    if (outcome.status != 200) {
      outcome.failure = {.reason = "it is down", .retry_after = retry_after_};
      return outcome;
    }
    for_each_sample(request, [&](const otlp::Sample& sample, Labels& labels) {
      received_[labels["kheat.module"]] += sample.values(0);
    });
    return outcome;
  }

  PushProgress progress() const { return pusher_->progress(); }
  std::vector<std::string> problems() const {
    Health health;
    progress().report(health, mono());
    return health.problems;
  }
  static std::int64_t sum_of(const Times& times) {
    std::int64_t sum = 0;
    for (const auto& [module, time] : times) sum += time;
    return sum;
  }

  ScratchFolder folder_;
  StoreOptions options_{.state_dir = folder_.path()};
  SyntheticHost host_{{.cpus = 1, .samples = 5}};
  Nanos interval_ = 10 * kSecond;
  std::uint32_t seed_ = 1;
  WallTime now_ = kMidnight;
  WallTime wake_{};
  Nanos clock_error_{};
  std::unique_ptr<WatchedStore> store_;
  std::optional<Pusher> pusher_;

  int status_ = 200;
  std::function<int(const otlp::Request&)> judge_;
  std::string response_;
  Nanos retry_after_{};
  std::vector<WallTime> attempts_;
  std::vector<std::string> bodies_;  // but those of empty requests
  Times fed_, received_;
};

TEST_F(Push, SendsEachIntervalOnceAcrossRestarts) {
  for (int i = 0; i < 3; ++i) {
    run_for(35 * kSecond);
    EXPECT_LE(progress().lag, 2 * interval_ + kSecond);
    restart(7 * kSecond);
  }
  const auto first = gunzipped<otlp::Request>(bodies_.at(0)).resources(0).scopes(0).profiles(0);
  EXPECT_EQ(wall_from_ns(static_cast<std::int64_t>(first.start_unix_ns())), kMidnight);
  EXPECT_EQ(Nanos(first.duration_ns()), interval_);
  expect_all_sent_once();
}

TEST_F(Push, KeepsUpAtAnyInterval) {
  for (const int seconds : {1, 7, 45, 240}) {
    interval_ = seconds * kSecond;
    pusher_->aim_at({{.interval = interval_}, 1, "collector"});
    for (int i = 0; i < 30 + 3 * seconds; ++i) {
      run_for(kSecond);
      ASSERT_LE(progress().lag, 2 * interval_ + (seconds <= 60 ? 1s : 16s)) << seconds;
    }
  }
  expect_all_sent_once();
}

TEST_F(Push, MinuteIsReadFromItsSecondsUnlessItIsLate) {
  interval_ = kMinute;
  restart();
  run_for(4 * kMinute);
  EXPECT_THAT(std::exchange(store_->steps, {}), ElementsAre(kSecond));
  feed_for(4 * kMinute, kSecond);
  pusher_->step();
  EXPECT_THAT(store_->steps, testing::Contains(kMinute));
  expect_all_sent_once();
}

TEST_F(Push, OutageThatOutlastsTheSecondsLosesAndRepeatsNothing) {
  run_for(95 * kSecond);
  status_ = 503;
  run_for(25 * kSecond);
  run_for(80 * kMinute, kMinute);
  EXPECT_THAT(problems(), ElementsAre(HasSubstr("behind: it is down")));
  const WallTime place = progress().sent_until;
  ASSERT_NE(place.time_since_epoch() % kMinute, 0ns);
  ASSERT_EQ(store_->resolution({place, place + kSecond}).window, kMinute);
  EXPECT_EQ(std::set(bodies_.end() - 10, bodies_.end()).size(), 1U);
  restart();
  expect_all_sent_once(kMinute);
}

TEST_F(Push, OutageThatOutlastsTheMinutesLosesAndRepeatsNothing) {
  run_for(95 * kSecond);
  status_ = 0;
  run_for(25 * kSecond);
  run_for(18 * kMinute, kMinute);
  feed_for(25 * kHour, 10 * kMinute);
  const WallTime place = progress().sent_until;
  ASSERT_EQ(store_->resolution({place, place + kSecond}).window, 10 * kMinute);
  restart();
  expect_all_sent_once(kMinute);
}

TEST_F(Push, RollupThatWasSentInPartIsSkippedAndTold) {
  run_for(95 * kSecond);
  const WallTime place = progress().sent_until;
  feed_for(25 * kSecond, kSecond);
  feed_for(70 * kMinute, kMinute);
  restart();
  catch_up(kMinute);
  EXPECT_EQ(progress().expired, kMidnight + 2 * kMinute - place);
  EXPECT_LT(sum_of(received_), sum_of(fed_));
  EXPECT_THAT(problems(), ElementsAre(HasSubstr("had left history before it was sent")));
}

TEST_F(Push, CleanStopInAnOutageLosesNothingToARollup) {
  run_for(85 * kSecond);
  status_ = 503;
  run_for(20 * kSecond);
  pusher_->finish();
  restart(15 * kSecond);
  feed_for(70 * kMinute, kMinute);
  ASSERT_EQ(store_->resolution({kMidnight, kMidnight + kMinute}).window, kMinute);
  expect_all_sent_once();
}

TEST_F(Push, GapInALongOutageLosesNothing) {
  status_ = 503;
  run_for(2 * kMinute);
  restart(10 * kMinute);
  run_for(8 * kMinute, kMinute);
  feed_for(25 * kHour, 10 * kMinute);
  restart();
  expect_all_sent_once(kMinute);
}

TEST_F(Push, AnyMixOfOutagesAndCleanStopsSendsAllOnce) {
  std::mt19937 random(seed_);
  const auto one_of = [&](std::initializer_list<int> some) {
    return std::data(some)[random() % some.size()];
  };
  for (int i = 0; i < 25; ++i) {
    status_ = one_of({200, 200, 0, 503, 401});
    run_for(one_of({5, 15, 45, 130}) * kSecond, 5 * kSecond);
    if (random() % 2 == 0) continue;
    pusher_->finish();
    interval_ = one_of({1, 10, 45, 60, 240}) * kSecond;
    restart(one_of({0, 5, 500, 4000, 70'000}) * kSecond);
  }
  expect_all_sent_once(10 * kSecond);
}

TEST_F(Push, WithoutADirectoryTimeThatLeavesMemoryIsTold) {
  options_.state_dir.clear();
  restart();
  status_ = 502;
  run_for(30 * kMinute, kMinute);
  const WallTime oldest = store_->extent().value_or(TimeRange{}).from;
  status_ = 200;
  catch_up();
  EXPECT_GE(progress().expired, oldest - kMidnight - 10 * kMinute);
  EXPECT_LE(progress().expired, 15 * kMinute);
  EXPECT_THAT(problems(), ElementsAre(HasSubstr("from 2026-12-25T00:10:00")));
}

TEST_F(Push, FollowsHistoryWhenTheClockLeapsAndComesBack) {
  run_for(25 * kSecond);
  clock_error_ = 8 * kHour + 300ms;
  run_for(45 * kSecond);
  ASSERT_GT(progress().sent_until, now_ + kHour);
  clock_error_ = {};
  run_for(kSecond);
  store_->flush();
  ASSERT_EQ(store_->redatings().size(), 1U);
  run_for(30 * kSecond);
  expect_all_sent_once();
}

TEST_F(Push, ClockThatIsSetBackRepeatsNothing) {
  run_for(25 * kSecond);
  clock_error_ = -30 * kSecond;
  run_for(100 * kSecond);
  expect_all_sent_once();
}

TEST_F(Push, WaitsAsLongAsItIsTold) {
  status_ = 429;
  retry_after_ = 90 * kSecond;
  run_for(130 * kSecond);
  ASSERT_EQ(attempts_.size(), 2U);
  EXPECT_GE(attempts_[1] - attempts_[0], retry_after_);
  expect_all_sent_once();
}

TEST_F(Push, HostsTakeTurnsAndABacklogIsPaced) {
  std::set<Nanos> delays;
  options_.state_dir.clear();
  for (seed_ = 1; seed_ <= 12; ++seed_) {
    restart();
    const WallTime end = now_ + interval_;
    attempts_.clear();
    run_for(3 * interval_);
    delays.insert((attempts_.at(0) - end) / kSecond * kSecond);
  }
  EXPECT_GE(delays.size(), 5U);
  attempts_.clear();
  feed_for(5 * kMinute, kSecond);
  wake_ = now_;
  run_for(20 * kSecond);
  ASSERT_GE(attempts_.size(), 5U);
  for (std::size_t i = 1; i < attempts_.size(); ++i) {
    EXPECT_GE(attempts_[i] - attempts_[i - 1], interval_ / 10);
  }
}

TEST_F(Push, RefusedBatchIsDroppedCountedAndTold) {
  otlp::Failure failure;
  failure.set_message("too old");
  response_ = failure.SerializeAsString();
  for (const int status : {400, 500, 403}) {
    const Nanos before = progress().refused;
    // It takes the empty request that follows a 403.
    judge_ = [&](const otlp::Request& it) { return it.resources().empty() ? 200 : status; };
    for (int i = 0; i < 60 && progress().refused == before; ++i) run_for(kSecond);
    EXPECT_EQ(progress().refused - before, interval_);
    EXPECT_THAT(problems(), ElementsAre(HasSubstr(fmt::format("HTTP {}: too old", status))));
  }
  EXPECT_EQ(bodies_.size(), 4U);
  judge_ = nullptr;
  catch_up();
  EXPECT_GT(sum_of(received_), 0);
}

TEST_F(Push, WrongTokenOrPathHoldsTheQueueAndRepeatsNoRequest) {
  for (const int status : {401, 404, 308}) {
    status_ = status;
    bodies_.clear();
    run_for(70 * kSecond);
    EXPECT_EQ(bodies_.size(), 1U);
    EXPECT_THAT(problems(), ElementsAre(HasSubstr("Check its url")));
    status_ = 200;
    run_for(70 * kSecond);
  }
  expect_all_sent_once();
}

TEST_F(Push, WebPageIsNoSuccess) {
  response_ = "\n<!DOCTYPE html><title>Log in</title>";
  run_for(70 * kSecond);
  EXPECT_EQ(progress().sent_until, kMidnight);
  EXPECT_THAT(problems(), ElementsAre(HasSubstr("with a web page")));
}

TEST_F(Push, PartialSuccessIsCountedAndNotRepeated) {
  otlp::Response response;
  response.mutable_partial_success()->set_message("slow down");
  response_ = response.SerializeAsString();
  run_for(30 * kSecond);
  EXPECT_THAT(problems(), IsEmpty());
  response.mutable_partial_success()->set_rejected_profiles(2);
  response_ = response.SerializeAsString();
  bodies_.clear();
  catch_up();
  EXPECT_EQ(progress().rejected_profiles, 2 * bodies_.size());
  EXPECT_EQ(received_, fed_);
  EXPECT_THAT(problems(), ElementsAre(HasSubstr("rejected 2 of a request's profiles: slow down")));
}

TEST_F(Push, RequestThatIsTooLargeIsFoldedFurther) {
  host_ = SyntheticHost({.cpus = 8, .samples = 99, .functions = 400, .stacks = 2000});
  judge_ = [](const otlp::Request& it) { return it.ByteSizeLong() > 70'000 ? 413 : 200; };
  run_for(20 * kSecond);
  expect_all_sent_once();
  EXPECT_GT(progress().failed_attempts, 0U);
  EXPECT_EQ(std::set(bodies_.begin(), bodies_.end()).size(), bodies_.size());
}

TEST_F(Push, RequestThatCannotBeSmallEnoughIsDropped) {
  status_ = 413;
  run_for(21 * kSecond);
  EXPECT_GE(progress().refused, interval_);
}

TEST_F(Push, PlaceThatCannotBeSavedIsAProblemAndStopsNothing) {
  std::filesystem::create_directory(folder_.file("push-1.queue.part"));
  run_for(30 * kSecond);
  EXPECT_THAT(problems(), ElementsAre(HasSubstr("cannot save its place")));
  std::filesystem::remove(folder_.file("push-1.queue.part"));
  expect_all_sent_once();
}

// Too little time passes for anything to be sent.
TEST(Pushes, QueueStaysWithItsUrlOrElsePassesToANewOne) {
  SyntheticHost host({.cpus = 1, .samples = 5});
  const auto store = open_store({}, kMidnight);
  Pushes pushes(*store, "");
  WallTime now = kMidnight;
  const auto places_with = [&](const std::vector<std::string>& names) {
    feed(*store, host, std::exchange(now, now + kSecond), 1);
    std::vector<PushOptions> wanted;
    wanted.reserve(names.size());
    for (const std::string& name : names) wanted.push_back({{"http://127.0.0.1:1/" + name}});
    pushes.configure(wanted);
    std::vector<Nanos> places;
    for (const PushProgress& it : pushes.progress()) places.push_back(it.sent_until - kMidnight);
    return places;
  };
  EXPECT_THAT(places_with({"a"}), ElementsAre(1s));
  EXPECT_THAT(places_with({"b", "a"}), ElementsAre(2s, 1s));
  EXPECT_THAT(places_with({"a", "c", "a"}), ElementsAre(1s, 2s, 3s));
  EXPECT_EQ(pushes.progress().back().address, "127.0.0.1:1#3");
  EXPECT_THAT(places_with({}), IsEmpty());
}

TEST(PushQueueFile, DamageIsAnError) {
  const ScratchFolder folder;
  const std::string path = folder.file("queue");
  const Batch batch{{kMidnight, kMidnight + kMinute}, {"body", 9}, true};
  save_push_queue({7, batch.range.to, {batch}}, path);
  ASSERT_EQ(load_push_queue(path).value_or(PushQueue{}).sent_until(), kMidnight);
  const std::string whole = read_file(path).value_or("");
  for (std::size_t at = 0; at < whole.size(); ++at) {
    std::string flipped = whole;
    flipped[at] ^= 1;
    for (const std::string& content : {whole.substr(0, at), flipped}) {
      write_whole_file(path, content);
      EXPECT_THROW(load_push_queue(path), Error) << at;
    }
  }
}

TEST(OtlpHttp, BaseUrlGetsThePathForProfiles) {
  EXPECT_EQ(otlp_profiles_url("http://c:4318"), "http://c:4318/v1development/profiles");
  EXPECT_EQ(otlp_profiles_url("https://c/otlp/?k=/v"),
            "https://c/otlp/v1development/profiles?k=/v");
  EXPECT_EQ(otlp_profiles_url("http://profiles"), "http://profiles/v1development/profiles");
  EXPECT_EQ(otlp_profiles_url("http://c/v1/profiles"), "http://c/v1/profiles");
}

}  // namespace
}  // namespace kheat
