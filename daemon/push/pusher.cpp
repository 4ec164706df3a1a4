#include "daemon/push/pusher.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "common/error.h"
#include "common/text.h"
#include "daemon/base/log.h"
#include "daemon/store/history/redating.h"
#include "daemon/store/rollup/tiers.h"

namespace kheat {
namespace {

constexpr Nanos kLongestRollup = kTiers.back().resolution.window;
constexpr std::size_t kSmallestRequest = 32'000;
constexpr Nanos kLongestRetryAfter = kHour;
// By then a quick reading can take the last minute from its roll-up.
constexpr Nanos kUntilRolledUp = 15 * kSecond;
// A backlog goes out at this many times the usual rate of requests, at most.
constexpr int kCatchUpFactor = 10;
// History has no way to wake a pusher, and may be redated at any time.
constexpr Nanos kShortestWait = 500 * kMillisecond;
constexpr Nanos kLongestPushWait = 5 * kSecond;

// The next multiple of `length`. They start again with each of the longest roll-ups.
WallTime end_of_interval(WallTime time, Nanos length) {
  const WallTime start = round_down(time, kLongestRollup);
  return start + std::min(((time - start) / length + 1) * length, kLongestRollup);
}

std::string sentence_of(const std::exception& failure) {
  const auto* error = dynamic_cast<const Error*>(&failure);
  return failure.what() + (error == nullptr || error->cause().empty() ? "" : ": " + error->cause());
}

}  // namespace

Pusher::Pusher(Setup setup, PushQueue queue, std::size_t redatings)
    : setup_(std::move(setup)),
      queue_(std::move(queue)),
      redatings_(redatings),
      random_(setup_.seed) {
  progress_.last_step = setup_.clock();
}

void Pusher::aim_at(Target target) {
  if (const Nanos interval = target.options.interval; interval != progress_.interval) {
    phase_ = (interval > kMinute ? kUntilRolledUp : 0ns) + up_to(interval);
  }
  target_ = std::move(target);
  queue_.key = target_.key;
  progress_.address = target_.address;
  progress_.interval = target_.options.interval;
  limits_ = kPushLimits;
  backoff_ = {};
  next_attempt_ = {};
  changed_ = true;
  publish();
}

Nanos Pusher::step() {
  Nanos wait = kLongestPushWait;
  try {
    follow_redatings();
    wait = read_due();
    if (!queue_.batches.empty()) {
      if (setup_.clock() >= next_attempt_) attempt();
      wait = next_attempt_ - setup_.clock();
    }
  } catch (const std::exception& failure) {
    if (!setup_.cancelled || !setup_.cancelled()) {
      note_failure({.reason = sentence_of(failure)});
    }
  }
  save();
  progress_.last_step = setup_.clock();
  publish();
  return std::clamp(wait, 0ns, kLongestPushWait);
}

void Pusher::finish() {
  finishing_ = true;
  const bool has_backlog = progress().lag > 3 * target_.options.interval + kMinute;
  while (!has_backlog && progress_.failure.empty()) {
    const WallTime before = queue_.sent_until();
    next_attempt_ = {};
    step();
    if (queue_.sent_until() == before) break;
  }
  try {
    follow_redatings();
    read_due();
  } catch (const std::exception& failure) {
    log::warning("the push to {} leaves the rest in history: {}", target_.address,
                 sentence_of(failure));
  }
  for (Batch& batch : queue_.batches) changed_ |= !std::exchange(batch.saved, true);
  save();
}

PushProgress Pusher::progress() const {
  std::unique_lock lock(mutex_);
  PushProgress progress = published_;
  lock.unlock();
  if (const std::optional<TimeRange> kept = setup_.store.extent()) {
    if (progress.sent_until == WallTime{}) progress.sent_until = kept->from;
    progress.lag = std::max(kept->to - progress.sent_until, 0ns);
  }
  return progress;
}

// Returns whether history has moved.
bool Pusher::follow_redatings() {
  const std::vector<Redating> all = setup_.store.redatings();
  if (all.size() == redatings_) return false;
  for (; redatings_ < all.size(); ++redatings_) queue_.redate(all[redatings_]);
  return changed_ = true;
}

// Returns how long it is until more is due, which matters only if there is no batch.
Nanos Pusher::read_due() {
  const auto rollup_of = [](WallTime time) { return round_down(time, kLongestRollup); };
  while (rollup_of(queue_.sent_until()) == rollup_of(queue_.read_until)) {
    const std::optional<TimeRange> kept = setup_.store.extent();
    if (!kept) return kShortestWait;
    const WallTime from = queue_.read_until == WallTime{} ? kept->from : queue_.read_until;
    const bool behind = !queue_.batches.empty() || kept->to - from > 2 * kMinute;
    const Nanos length = std::max(target_.options.interval, behind ? kMinute : 0ns);
    const auto limit_for = [&](WallTime start) {
      // A gap can lead into another roll-up, which must stay whole while older batches wait.
      if (!queue_.batches.empty() && rollup_of(start) != rollup_of(from)) return start;
      return std::min(end_of_interval(start, length), finishing_ ? kept->to : WallTime::max());
    };
    const Nanos early = limit_for(from) + (finishing_ ? 0ns : phase_) - kept->to;
    if (early > 0ns) return std::max(early, kShortestWait);

    // The thread has a tenth of a CPU. Where that is too little for all the seconds, the push gets
    // late, and roll-ups let it catch up.
    const bool quick = finishing_ || length > kMinute || -early > kMinute;
    BatchReading reading = read(queue_.read_until, limit_for, quick);
    if (follow_redatings()) continue;
    if (reading.until == queue_.read_until) return kLongestPushWait;
    if (reading.expired) note_expired(*reading.expired);
    if (reading.batch) queue_.batches.push_back(std::move(*reading.batch));
    queue_.read_until = reading.until;
    // Until a batch is sent or saved, the file says to read it again.
    changed_ = changed_ || queue_.batches.empty() || !progress_.failure.empty();
  }
  return 0ns;
}

BatchReading Pusher::read(WallTime from, std::function<WallTime(WallTime)> limit_for, bool quick) {
  return read_batch(setup_.store, {from, std::move(limit_for), limits_, setup_.cancelled, quick});
}

// A wrong token or URL must not cost all of history, and OTLP forbids to repeat a request after
// such an answer. So the batch waits while empty requests find out whether the endpoint works.
void Pusher::attempt() {
  using Kind = OtlpReply::Kind;
  const bool probed = std::exchange(probing_, false);
  if (probed) {
    StoreProfile nothing(limits_, StoreProfile::Detail::functions);
    const OtlpReply reply = send(encode_otlp(nothing, {}));
    probing_ = reply.kind == Kind::retry || reply.kind == Kind::wrong_endpoint;
    if (probing_) return note_failure(reply);
  }
  const OtlpReply reply = send(queue_.batches.front().body);
  probing_ = reply.kind == Kind::wrong_endpoint && !probed;
  if (probing_ || reply.kind == Kind::retry) return note_failure(reply);

  if (!progress_.failure.empty()) log::info("the push to {} goes on", target_.address);
  progress_.failure.clear();
  progress_.wrong_endpoint = false;
  backoff_ = {};
  // A server that fails on every request should use a backlog up slowly.
  const Nanos usual = std::min(target_.options.interval, kMinute);
  next_attempt_ = setup_.clock() + (reply.server_failed ? usual / 2 : usual / kCatchUpFactor);
  if (reply.kind == Kind::taken) {
    note_taken(reply);
  } else if (reply.kind == Kind::too_large && shrink_first()) {
    ++progress_.failed_attempts;
  } else {
    note_refused(reply);
  }
}

OtlpReply Pusher::send(const OtlpBody& body) const {
  const Endpoint& endpoint = target_.options.endpoint;
  return read_otlp_reply(setup_.post(endpoint, otlp_request(endpoint, body.gzipped)));
}

void Pusher::note_taken(const OtlpReply& reply) {
  ++progress_.sent_requests;
  progress_.sent_bytes += queue_.batches.front().body.gzipped.size();
  progress_.rejected_profiles += reply.rejected_profiles;
  take_first();
  std::string remark = reply.reason.empty() ? "" : "says: " + reply.reason;
  if (reply.rejected_profiles > 0) {
    remark =
        fmt::format("has rejected {} of a request's profiles{}{}",
                    with_commas(reply.rejected_profiles), remark.empty() ? "" : ": ", reply.reason);
    progress_.refusal.note(fmt::format("The receiver at {} {}.", target_.address, remark),
                           setup_.clock());
  }
  if (std::exchange(last_remark_, remark) != remark && !remark.empty()) {
    log::warning("the receiver at {} {}", target_.address, remark);
  }
}

void Pusher::note_refused(const OtlpReply& reply) {
  const TimeRange range = queue_.batches.front().range;
  progress_.refused += range.to - range.from;
  take_first();
  const std::string remark =
      fmt::format("has refused the {} from {}, which will not be sent again: {}",
                  format_duration(range.to - range.from), format_rfc3339(range.from), reply.reason);
  progress_.refusal.note(fmt::format("The receiver at {} {}.", target_.address, remark),
                         setup_.clock());
  log::warning("the receiver at {} {}", target_.address, remark);
}

void Pusher::note_failure(const OtlpReply& reply) {
  if (progress_.failure.empty()) {
    log::warning("the push to {} waits: {}", target_.address, reply.reason);
    changed_ = true;
  }
  ++progress_.failed_attempts;
  progress_.failure = reply.reason;
  progress_.wrong_endpoint = reply.kind == OtlpReply::Kind::wrong_endpoint;
  const MonoTime now = setup_.clock();
  // Hosts that have failed together must not come back together, even if each is told the same.
  const Nanos usual = std::min(target_.options.interval, kMinute);
  backoff_.fail(now, {std::max(usual / kCatchUpFactor, kSecond), 3 * usual});
  next_attempt_ = std::max(now + std::min(reply.retry_after, kLongestRetryAfter),
                           backoff_.until() - backoff_.pause() / 2) +
                  up_to(backoff_.pause());
}

void Pusher::note_expired(TimeRange range) {
  progress_.expired += range.to - range.from;
  const std::string what = fmt::format(
      "push to {} has skipped the {} from {}, which had left history before it was sent",
      target_.address, format_duration(range.to - range.from), format_rfc3339(range.from));
  progress_.loss.note(fmt::format("The {}.", what), setup_.clock());
  log::warning("the {}", what);
}

void Pusher::take_first() {
  queue_.batches.pop_front();
  changed_ = true;
}

// Folds the first batch to half its size, and keeps later ones to that. False if it cannot.
bool Pusher::shrink_first() {
  Batch& first = queue_.batches.front();
  const std::size_t bytes = std::min(limits_.bytes, first.body.plain_bytes / 2);
  if (bytes < kSmallestRequest) return false;
  if (std::exchange(limits_.bytes, bytes) != bytes) {
    log::warning("the receiver at {} finds requests too large, so they are folded to {} bytes",
                 target_.address, with_commas(bytes));
  }
  BatchReading again = read(
      first.range.from, [&](WallTime) { return first.range.to; }, true);
  if (follow_redatings()) return true;
  if (!again.batch || again.batch->range != first.range ||
      again.batch->body.plain_bytes >= first.body.plain_bytes) {
    return false;
  }
  first.body = std::move(again.batch->body);
  return true;
}

void Pusher::save() {
  if (!progress_.failure.empty()) {
    for (Batch& batch : queue_.batches) batch.saved = true;
  }
  if (!changed_ || setup_.path.empty()) return;
  try {
    save_push_queue(queue_, setup_.path);
    progress_.save_failure.clear();
    changed_ = false;
  } catch (const std::exception& failure) {
    progress_.save_failure = sentence_of(failure);
  }
}

void Pusher::publish() {
  progress_.sent_until = queue_.sent_until();
  const std::lock_guard lock(mutex_);
  published_ = progress_;
}

Nanos Pusher::up_to(Nanos most) {
  return Nanos(std::uniform_int_distribution<Nanos::rep>(0, most.count())(random_));
}

}  // namespace kheat
