#include "daemon/server/peer_session.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <condition_variable>
#include <future>

#include "daemon/server/query_pool.h"
#include "kheat/v1/common.pb.h"
#include "tests/unit/deadline.h"

namespace kheat {
namespace {

using testing::HasSubstr;

// The far end of a session. Any message type serves as a request here.
class FakeClient {
 public:
  explicit FakeClient(QueryPool& pool, bool greets = true)
      : session_(std::make_shared<PeerSession>(Peer{}, pool,
                                               PeerSession::Link{[this] { wake(); }, [] {}})) {
    if (!greets) return;
    send(hello_envelope());
    EXPECT_EQ(next().hello().protocol(), kProtocolVersion);
  }
  ~FakeClient() { session_->close(); }

  bool send(const v1::Envelope& envelope) { return session_->receive(encode_frame(envelope)); }
  bool ask(std::uint64_t id) { return send(request_envelope(id, v1::Range())); }

  void cancel(std::uint64_t id) {
    v1::Envelope envelope;
    envelope.set_id(id);
    envelope.mutable_cancel();
    send(envelope);
  }

  v1::Envelope next() {
    while (true) {
      if (auto envelope = reader_.next()) return *envelope;
      const std::string_view bytes = session_->output();
      if (bytes.empty()) {
        std::unique_lock lock(mutex_);
        if (!woken_.wait_for(lock, kPatience,
                             [this] { return std::exchange(has_output_, false); })) {
          throw std::runtime_error("no answer came");
        }
      } else {
        reader_.feed(bytes);
        session_->sent(bytes.size());
      }
    }
  }

  PeerSession& session() { return *session_; }

 private:
  void wake() {
    const std::lock_guard lock(mutex_);
    has_output_ = true;
    woken_.notify_one();
  }

  std::mutex mutex_;
  std::condition_variable woken_;
  bool has_output_ = false;
  FrameReader reader_;
  std::shared_ptr<PeerSession> session_;
};

v1::Filter answer_of_size(std::size_t bytes) {
  v1::Filter answer;
  answer.add_modules(std::string(bytes, 'x'));
  return answer;
}

TEST(PeerSession, AnswerLargerThanAFrameArrivesInChunksAndThenEnds) {
  QueryPool pool;
  const v1::Filter answer = answer_of_size(kLargestFrame + 1000);
  pool.on<v1::Range>([&](const v1::Range&, const CallPtr& call) { call->send(answer); });
  FakeClient client(pool);
  client.ask(5);
  std::string joined;
  for (v1::Envelope envelope; !envelope.chunk().last();) {
    envelope = client.next();
    ASSERT_EQ(envelope.id(), 5U);
    joined += envelope.chunk().data();
  }
  EXPECT_TRUE(joined == answer.SerializeAsString());
  EXPECT_TRUE(client.next().has_end());
}

TEST(PeerSession, AnswersOfAnySizeAroundAChunkArriveWhole) {
  constexpr std::size_t kChunk = 256U << 10U;
  QueryPool pool;
  std::vector<v1::Filter> answers{v1::Filter()};
  for (std::size_t size = 0; size < 40; ++size) {
    answers.push_back(answer_of_size(size));
    answers.push_back(answer_of_size(kChunk - 20 + size));
  }
  pool.on<v1::Range>([&](const v1::Range&, const CallPtr& call) {
    for (const v1::Filter& answer : answers) call->send(answer);
  });
  FakeClient client(pool);
  client.ask(1);
  for (const v1::Filter& answer : answers) {
    std::string joined;
    for (v1::Envelope envelope; !envelope.chunk().last(); joined += envelope.chunk().data()) {
      envelope = client.next();
      ASSERT_TRUE(envelope.has_chunk());
    }
    EXPECT_TRUE(joined == answer.SerializeAsString()) << answer.ByteSizeLong();
  }
}

TEST(PeerSession, ErrorOfAHandlerEndsOnlyItsCall) {
  QueryPool pool;
  pool.on<v1::Range>(
      [](const v1::Range&, const CallPtr&) { throw UsageError("no", "why", "how"); });
  FakeClient client(pool);
  client.ask(1);
  EXPECT_EQ(client.next().failure().fix(), "how");
  EXPECT_TRUE(client.send(request_envelope(1, v1::Filter())));
  EXPECT_THAT(client.next().failure().what(), HasSubstr("kheat.v1.Filter"));
}

TEST(PeerSession, AnotherProtocolIsRefusedByNumber) {
  QueryPool pool;
  FakeClient client(pool, false);
  v1::Envelope hello = hello_envelope();
  hello.mutable_hello()->set_protocol(99);
  EXPECT_FALSE(client.send(hello));
  EXPECT_THAT(client.next().failure().cause(), HasSubstr("protocol 99"));
}

TEST(PeerSession, RequestBeforeHelloIsRefused) {
  QueryPool pool;
  FakeClient client(pool, false);
  EXPECT_FALSE(client.ask(1));
  EXPECT_EQ(client.next().id(), 0U);
}

TEST(PeerSession, CancelEndsACallAndFreesWhatWaitedOnIt) {
  QueryPool pool;
  std::promise<std::weak_ptr<Call>> started;
  pool.on<v1::Range>([&](const v1::Range&, const CallPtr& call) {
    call->when_finished([call] { call->send(v1::Filter()); });
    started.set_value(call);
  });
  FakeClient client(pool);
  client.ask(1);
  const std::weak_ptr<Call> call = in_time(started.get_future());
  client.cancel(1);
  EXPECT_TRUE(client.next().has_end());
  pool.stop();
  EXPECT_TRUE(call.expired());
}

TEST(PeerSession, CallsBeyondTheLimitFailAlone) {
  QueryPool pool;
  pool.on<v1::Range>([](const v1::Range&, const CallPtr& call) { call->when_finished([call] {}); });
  FakeClient client(pool);
  for (std::uint64_t id = 1; id <= PeerSession::kMostCalls + 1; ++id) EXPECT_TRUE(client.ask(id));
  const v1::Envelope refusal = client.next();
  EXPECT_EQ(refusal.id(), PeerSession::kMostCalls + 1);
  EXPECT_THAT(refusal.failure().what(), HasSubstr("too many"));
}

TEST(PeerSession, AskingWithoutReadingCostsOneAnswer) {
  QueryPool pool;
  constexpr std::size_t kSize = 2 * PeerSession::kBacklog;
  pool.on<v1::Range>(
      [](const v1::Range&, const CallPtr& call) { call->send(answer_of_size(kSize)); });
  std::promise<CallPtr> first;
  pool.on<v1::Filter>([&](const v1::Filter&, CallPtr call) { first.set_value(std::move(call)); });
  FakeClient client(pool);
  client.send(request_envelope(100, v1::Filter()));
  for (std::uint64_t id = 1; id <= 20; ++id) client.ask(id);

  // A client's work runs in order, so this runs once the pool has seen all twenty.
  std::promise<void> seen;
  const CallPtr marker = in_time(first.get_future());
  pool.post(marker, [&] { seen.set_value(); });
  in_time(seen.get_future());
  EXPECT_LT(client.session().output_bytes(), 2 * kSize);

  for (int ends = 0; ends < 20;) ends += client.next().has_end() ? 1 : 0;
}

TEST(QueryPool, OneClientsSlowWorkLeavesThreadsForOthers) {
  QueryPool pool;
  std::promise<void> release;
  pool.on<v1::Range>([released = release.get_future().share()](const v1::Range&, const CallPtr&) {
    in_time(released);
  });
  pool.on<v1::Filter>([](const v1::Filter&, const CallPtr&) {});
  FakeClient greedy(pool);
  FakeClient other(pool);
  for (std::uint64_t id = 1; id <= 10; ++id) greedy.ask(id);
  other.send(request_envelope(1, v1::Filter()));
  EXPECT_TRUE(other.next().has_end());
  release.set_value();
}

}  // namespace
}  // namespace kheat
