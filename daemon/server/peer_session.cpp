#include "daemon/server/peer_session.h"

#include <fmt/format.h>
#include <google/protobuf/io/zero_copy_stream.h>
#include <google/protobuf/message.h>

#include <algorithm>
#include <utility>

#include "common/version.h"
#include "daemon/server/query_pool.h"

namespace kheat {
namespace {

constexpr std::size_t kChunkBytes = 256U << 10U;

Error protocol_error(const std::string& cause) {
  return Error("the client broke kheat's protocol", cause);
}

v1::Envelope end_envelope(std::uint64_t id) {
  v1::Envelope envelope;
  envelope.set_id(id);
  envelope.mutable_end();
  return envelope;
}

// Serializes an answer in chunks, which can then become frames one by one without a further copy
// of the whole.
class ChunkStream : public google::protobuf::io::ZeroCopyOutputStream {
 public:
  // Returns at least one chunk, which may be empty.
  static std::vector<std::string> chunks_of(const google::protobuf::Message& answer) {
    ChunkStream stream;
    std::size_t left = answer.ByteSizeLong();
    do {
      left -= stream.chunks_.emplace_back(std::min(left, kChunkBytes), '\0').size();
    } while (left > 0);
    if (!answer.SerializeToZeroCopyStream(&stream)) throw Error("the answer is too large");
    return std::move(stream.chunks_);
  }

  bool Next(void** data, int* size) override {
    if (next_ == chunks_.size()) return false;
    std::string& chunk = chunks_[next_++];
    *data = chunk.data();
    written_ += * size = static_cast<int>(chunk.size());
    return true;
  }
  void BackUp(int count) override { written_ -= count; }
  std::int64_t ByteCount() const override { return written_; }

 private:
  std::vector<std::string> chunks_;
  std::size_t next_ = 0;
  std::int64_t written_ = 0;
};

}  // namespace

class PeerSession::OpenCall : public Call, public std::enable_shared_from_this<OpenCall> {
 public:
  using Waiters = std::vector<std::function<void()>>;

  OpenCall(std::shared_ptr<PeerSession> session, std::uint64_t id, std::size_t request_bytes)
      : session_(std::move(session)), id_(id), request_bytes_(request_bytes) {
    ++session_->live_calls_;
    session_->request_bytes_ += request_bytes_;
  }

  ~OpenCall() override {
    --session_->live_calls_;
    session_->request_bytes_ -= request_bytes_;
    cancel();
  }

  const Peer& peer() const override { return session_->peer_; }
  const void* client() const override { return session_.get(); }
  bool cancelled() const override { return over_; }
  bool backed_up() const override { return session_->backed_up(); }
  void fail(const Error& error) override { end(&error); }

  void send(const google::protobuf::Message& answer) override {
    std::vector<std::string> frames = ChunkStream::chunks_of(answer);
    v1::Envelope envelope;
    envelope.set_id(id_);
    for (std::string& frame : frames) {
      envelope.mutable_chunk()->set_last(&frame == &frames.back());
      envelope.mutable_chunk()->set_data(std::move(frame));
      frame = encode_frame(envelope);
    }
    push(std::move(frames));
  }

  void send_gap(WallTime from, WallTime to) override {
    v1::Envelope envelope;
    envelope.set_id(id_);
    envelope.mutable_gap()->set_from_unix_ns(ns_of(from));
    envelope.mutable_gap()->set_to_unix_ns(ns_of(to));
    push({encode_frame(envelope)});
  }

  void when_drained(std::function<void()> resume) override {
    wait(awaiting_drain_, std::move(resume));
    if (!backed_up()) drained();
  }

  void when_finished(std::function<void()> finish) override {
    wait(awaiting_finish_, std::move(finish));
    if (finished_) finish_now();
  }

  void drained() { release(awaiting_drain_); }

  void finish_now() {
    finished_ = true;
    release(awaiting_finish_);
  }

  // Queues the call's End or Failure, once. Waiting callbacks may hold references to the call, so
  // they are destroyed too, after the lock is released.
  void end(const Error* failure) noexcept {
    Waiters drain;
    Waiters finish;
    const std::lock_guard lock(session_->mutex_);
    if (over_.exchange(true)) return;
    drain.swap(awaiting_drain_);
    finish.swap(awaiting_finish_);
    session_->calls_.erase(id_);
    try {
      session_->push_locked(
          encode_frame(failure != nullptr ? failure_envelope(id_, *failure) : end_envelope(id_)));
    } catch (const std::bad_alloc&) {
      if (session_->link_.hang_up) std::exchange(session_->link_, {}).hang_up();
    }
  }

  void cancel() { end(nullptr); }

 private:
  void push(std::vector<std::string> frames) {
    // Exceeding the memory budget must not abort this, since queued frames cannot be withdrawn.
    const MemoryMeter::Lenient to_the_end;
    const std::lock_guard lock(session_->mutex_);
    if (over_) return;
    for (std::string& frame : frames) session_->push_locked(std::move(frame));
  }

  void wait(Waiters& waiters, std::function<void()> work) {
    const std::lock_guard lock(session_->mutex_);
    if (!over_) waiters.push_back(std::move(work));
  }

  void release(Waiters& waiters) {
    Waiters ready;
    {
      const std::lock_guard lock(session_->mutex_);
      ready.swap(waiters);
    }
    for (auto& work : ready) session_->pool_.post(shared_from_this(), std::move(work));
  }

  const std::shared_ptr<PeerSession> session_;
  const std::uint64_t id_;
  const std::size_t request_bytes_;
  std::atomic<bool> over_ = false;
  std::atomic<bool> finished_ = false;
  Waiters awaiting_drain_;
  Waiters awaiting_finish_;
};

namespace {

// Holds a request back until its client has read the earlier answers, so that asking without
// reading costs the daemon one answer's memory and no more.
void start_call(const QueryPool& pool, const std::shared_ptr<const v1::Request>& request,
                const CallPtr& call) {
  if (call->backed_up()) {
    call->when_drained([&pool, request, call] { start_call(pool, request, call); });
  } else {
    pool.handle(request->type(), request->body(), call);
  }
}

}  // namespace

PeerSession::PeerSession(const Peer& peer, QueryPool& pool, Link link)
    : peer_(peer), pool_(pool), link_(std::move(link)) {}

bool PeerSession::receive(std::string_view bytes) {
  try {
    reader_.feed(bytes);
    while (std::optional<v1::Envelope> envelope = reader_.next()) {
      if (greeted_) {
        dispatch(std::move(*envelope));
      } else {
        greet(*envelope);
      }
    }
    return true;
  } catch (const Error& error) {
    refuse(error);
    return false;
  }
}

void PeerSession::greet(const v1::Envelope& envelope) {
  if (!envelope.has_hello()) throw protocol_error("its first message is not a Hello");
  if (envelope.hello().protocol() != kProtocolVersion) {
    throw Error("kheat and kheatd do not understand each other",
                fmt::format("the client speaks protocol {}, and kheatd {} speaks {}",
                            envelope.hello().protocol(), version(), kProtocolVersion),
                "install the same release of both, and run: systemctl restart kheatd");
  }
  greeted_ = true;
  push(hello_envelope());
}

void PeerSession::dispatch(v1::Envelope envelope) {
  if (envelope.has_request()) {
    open(envelope.id(), std::move(*envelope.mutable_request()));
  } else if (!envelope.has_cancel() && !envelope.has_finish()) {
    throw protocol_error("after Hello it may send only Request, Cancel and Finish");
  } else if (const auto call = find(envelope.id())) {
    envelope.has_cancel() ? call->cancel() : call->finish_now();
  }
}

void PeerSession::open(std::uint64_t id, v1::Request request) {
  if (id == 0 || find(id)) throw protocol_error(fmt::format("request id {} is not free", id));
  if (live_calls_ >= kMostCalls) {
    if (backed_up()) throw protocol_error("it keeps asking, and does not read the answers");
    push(failure_envelope(
        id, Error("too many requests at once", fmt::format("a client may have {} open", kMostCalls),
                  "wait for one to end, or cancel one")));
    return;
  }
  auto call = std::make_shared<OpenCall>(shared_from_this(), id, request.ByteSizeLong());
  {
    const std::lock_guard lock(mutex_);
    calls_[id] = call;
  }
  auto shared = std::make_shared<const v1::Request>(std::move(request));
  pool_.post(call, [&pool = pool_, shared, call] { start_call(pool, shared, call); });
}

std::shared_ptr<PeerSession::OpenCall> PeerSession::find(std::uint64_t id) {
  const std::lock_guard lock(mutex_);
  const auto found = calls_.find(id);
  return found == calls_.end() ? nullptr : found->second.lock();
}

std::vector<std::shared_ptr<PeerSession::OpenCall>> PeerSession::open_calls() {
  std::vector<std::shared_ptr<OpenCall>> calls;
  const std::lock_guard lock(mutex_);
  for (const auto& entry : calls_) {
    if (auto call = entry.second.lock()) calls.push_back(std::move(call));
  }
  return calls;
}

void PeerSession::push(const v1::Envelope& envelope) {
  const std::lock_guard lock(mutex_);
  push_locked(encode_frame(envelope));
}

void PeerSession::push_locked(std::string frame) noexcept {
  if (!link_.wake) return;
  try {
    frames_.push_back(std::move(frame));
    output_bytes_ += frames_.back().size();
    pool_.add_unsent(std::ssize(frames_.back()));
    if (frames_.size() == 1) link_.wake();
  } catch (const std::bad_alloc&) {
    std::exchange(link_, {}).hang_up();
  }
}

std::string_view PeerSession::output() const {
  const std::lock_guard lock(mutex_);
  if (frames_.empty()) return {};
  return std::string_view(frames_.front()).substr(sent_of_first_);
}

void PeerSession::sent(std::size_t bytes) {
  {
    const std::lock_guard lock(mutex_);
    sent_of_first_ += bytes;
    if (sent_of_first_ == frames_.front().size()) {
      frames_.pop_front();
      sent_of_first_ = 0;
    }
    const std::size_t before = output_bytes_.fetch_sub(bytes);
    pool_.add_unsent(-static_cast<std::int64_t>(bytes));
    if (before < kBacklog || backed_up()) return;
  }
  for (const auto& call : open_calls()) call->drained();
}

void PeerSession::refuse(const Error& reason) {
  {
    const std::lock_guard lock(mutex_);
    push_locked(encode_frame(failure_envelope(0, reason)));
    link_ = {};
  }
  for (const auto& call : open_calls()) call->cancel();
}

void PeerSession::close() {
  {
    const std::lock_guard lock(mutex_);
    link_ = {};
    frames_.clear();
    pool_.add_unsent(-static_cast<std::int64_t>(output_bytes_.exchange(0)));
  }
  reader_ = {};
  for (const auto& call : open_calls()) call->cancel();
}

}  // namespace kheat
