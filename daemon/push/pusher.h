#pragma once

#include <functional>
#include <mutex>
#include <random>
#include <string>

#include "daemon/base/backoff.h"
#include "daemon/push/options.h"
#include "daemon/push/otlp_http.h"
#include "daemon/push/progress.h"
#include "daemon/push/queue_file.h"
#include "daemon/store/store.h"

namespace kheat {

// Sends history to one OTLP receiver, oldest first, and each window once.
//
// History is the queue, and the pusher's place in it is a time. But history is rolled up as it
// ages, into minutes and then ten minutes, and a roll-up cannot say which part of it has been sent.
// So a pusher that falls behind reads on to the end of the ten minutes that it is in, and keeps
// those batches. While the receiver fails they are on the disk too. Its place is then between two
// roll-ups of every tier, however long the outage lasts.
//
// It has no thread of its own. One thread may call it, except for
// progress(). It holds a dozen batches at most.
class Pusher {
 public:
  struct Setup {
    const Store& store;
    std::string path;  // of the queue's file; empty for none
    std::function<PostOutcome(const Endpoint&, const PostRequest&)> post;
    std::function<bool()> cancelled;  // may be empty
    std::function<MonoTime()> clock = mono_now;
    std::uint32_t seed = std::random_device()();
  };
  struct Target {
    PushOptions options;
    std::uint64_t key = 0;
    std::string address;  // as status shows it

    bool operator==(const Target&) const = default;
  };

  // The queue's times must allow for `redatings` of the store's so far.
  Pusher(Setup setup, PushQueue queue, std::size_t redatings);

  // Call it before the first step. It ends any pause.
  void aim_at(Target target);

  // Reads what is due, and makes one attempt at most. Returns how long to wait for the next step.
  Nanos step();

  // For a clean stop: sends the rest. If the receiver fails or there is a backlog, it saves the
  // rest of its ten minutes instead, since they may be one roll-up by the next start.
  void finish();

  // Any thread.
  PushProgress progress() const;

 private:
  bool follow_redatings();
  Nanos read_due();
  BatchReading read(WallTime from, std::function<WallTime(WallTime)> limit_for, bool quick);
  void attempt();
  OtlpReply send(const OtlpBody& body) const;
  void note_taken(const OtlpReply& reply);
  void note_refused(const OtlpReply& reply);
  void note_failure(const OtlpReply& reply);
  void note_expired(TimeRange range);
  void take_first();
  bool shrink_first();
  void save();
  void publish();
  Nanos up_to(Nanos most);

  const Setup setup_;
  Target target_;
  PushQueue queue_;
  std::size_t redatings_;
  std::mt19937 random_;
  Nanos phase_{};  // how long after its end an interval is sent, so that hosts take turns
  StoreLimits limits_;
  Backoff backoff_;
  MonoTime next_attempt_{};
  bool probing_ = false;  // only empty requests are sent, until the endpoint takes one
  bool finishing_ = false;
  bool changed_ = false;  // since the queue was saved
  std::string last_remark_;
  PushProgress progress_;

  mutable std::mutex mutex_;
  PushProgress published_;
};

}  // namespace kheat
