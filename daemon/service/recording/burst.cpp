#include "daemon/service/recording/burst.h"

#include <fmt/format.h>

#include "daemon/config/config.h"
#include "daemon/service/ranges/ranges.h"
#include "daemon/service/recording/forwarded_call.h"
#include "daemon/service/sampling_holds.h"

namespace kheat {
namespace {

constexpr Nanos kLongestBurst = 2 * kMinute;
constexpr Nanos kFinestBurstWindow = 10 * kMillisecond;

// The pool skips a cancelled call's work, but the burst's sampler must still be stopped on the
// pool.
class UncancelledCall final : public ForwardedCall {
 public:
  using ForwardedCall::ForwardedCall;
  bool cancelled() const override { return false; }
};

CollectorOptions burst_options(const RunningDaemon& daemon, const v1::RecordRequest& request) {
  CollectorOptions options = daemon.config()->sampling;
  if (request.frequency() > kHighestFrequency) {
    throw UsageError(fmt::format("cannot sample at {} Hz", request.frequency()),
                     fmt::format("the limit is {} Hz", kHighestFrequency));
  }
  if (request.frequency() != 0) options.frequency = request.frequency();
  const Nanos window = request.window_ns() != 0 ? Nanos(request.window_ns()) : kSecond;
  if (window < kFinestBurstWindow || kSecond % window != 0ns) {
    throw UsageError("cannot use windows of that length",
                     "they must be from 10 ms to 1 s long, and divide a second",
                     "use 10ms, 20ms, 50ms, 100ms, 250ms, 500ms or 1s");
  }
  options.auto_rate = false;
  options.window = window;
  options.table_rows = 0;
  options.cpus.named.merge(cpus_named_by(request));
  return options;
}

}  // namespace

Burst::Burst(RunningDaemon& daemon, const v1::RecordRequest& request, CallPtr call)
    : daemon_(daemon), call_(call), options_(burst_options(daemon, request)) {
  const v1::Range& range = request.range();
  check_range(range);
  if (daemon.collector() == nullptr || !starts_now(range) || range.has_until_unix_ns()) {
    throw UsageError("a burst must start now", "the past was sampled at the usual rate",
                     "use --for, or give a command to run");
  }
  if (Nanos(range.for_ns()) > kLongestBurst) {
    throw UsageError("that is too long for a burst",
                     "the limit is " + format_duration(kLongestBurst),
                     "shorten --for, or raise sampling.frequency in the configuration");
  }
  if (!request.traces().empty() || !request.events().empty()) {
    throw UsageError("a burst cannot hold traces or events", "they do not depend on the rate",
                     "leave out --trace and --event, or --frequency and --window");
  }
  if (!call->peer().is_root()) {
    throw Error("cannot start a burst", "only root may, since it costs the whole machine",
                "use sudo, or leave out --frequency and --window");
  }
  if (range.has_for_ns()) length_ = Nanos(range.for_ns());
  store_ = open_store({});
  recorder_ = std::make_shared<Recorder>(daemon.router(), std::move(call), store_, request,
                                         [&daemon] { return daemon.loaded_images(); });
}

void Burst::start() {
  const CallPtr call = call_.lock();
  collector_ =
      std::make_unique<Collector>(options_, [this](Window window) { take(std::move(window)); });
  daemon_.on_window([self = shared_from_this()](const WindowPtr& /*window*/) {
    const CallPtr asker = self->call_.lock();
    if (asker && asker->cancelled()) self->post([](Burst& burst) { burst.stop({}); });
    return !self->stopped();
  });
  call->when_finished([weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->stop({});
  });
  recorder_->extend({});
}

// One call's work runs in order, one piece at a time, so it needs no lock.
void Burst::post(std::function<void(Burst&)> work) {
  CallPtr call = call_.lock();
  if (!call) return;
  daemon_.router().post(std::make_shared<UncancelledCall>(std::move(call)),
                        [weak = weak_from_this(), work = std::move(work)] {
                          const auto self = weak.lock();
                          if (self && !self->stopped_) work(*self);
                        });
}

void Burst::take(Window window) {
  if (full_) return;
  const WindowPtr kept = store_->append(std::move(window));
  if (!from_) from_ = told_until_ = kept->start;
  const WallTime end = *from_ + length_.value_or(kLongestBurst);
  full_ = kept->end >= end;
  if (full_) {
    post([](Burst& burst) {
      burst.stop(burst.length_ ? ""
                               : fmt::format("The burst ended at its limit of {}.",
                                             format_duration(kLongestBurst)));
    });
  } else if (kept->end - told_until_ >= kSecond) {
    told_until_ = kept->end;
    post([until = kept->end](Burst& burst) { burst.recorder_->extend({WallTime{}, until}); });
  }
}

void Burst::stop(const std::string& notice) {
  if (stopped_) return;
  collector_.reset();
  const std::shared_ptr<Recorder> recorder = std::move(recorder_);
  const TimeRange all = store_->extent().value_or(TimeRange{});
  store_.reset();
  stopped_ = true;
  recorder->extend(all);
  recorder->close(notice);
}

}  // namespace kheat
