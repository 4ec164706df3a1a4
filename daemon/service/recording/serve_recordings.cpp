#include <algorithm>
#include <memory>
#include <mutex>

#include "daemon/export/export.h"
#include "daemon/helper/client/lister.h"
#include "daemon/model/host_set.h"
#include "daemon/query/engine/hosts.h"
#include "daemon/query/views/diff.h"
#include "daemon/service/ranges/ranges.h"
#include "daemon/service/recording/burst.h"
#include "daemon/service/recording/forwarded_call.h"
#include "daemon/service/recording/recorder.h"
#include "daemon/service/running_daemon.h"
#include "daemon/service/serve_view.h"
#include "daemon/service/services.h"
#include "daemon/service/traces/traces.h"

namespace kheat {
namespace {

// Stands in for a recorder's call while the daemon follows its range. The recorder keeps its own
// place, so no stretch need be skipped for a slow client. This object is destroyed when the range
// is over, and then closes the recorder.
class RecordedRange final : public ForwardedCall {
 public:
  RecordedRange(Router& router, CallPtr call, std::shared_ptr<Recorder> recorder)
      : ForwardedCall(std::move(call)), router_(router), recorder_(std::move(recorder)) {}
  ~RecordedRange() override {
    router_.post(forwarded_to(), [recorder = recorder_] { recorder->close(); });
  }
  RecordedRange(const RecordedRange&) = delete;
  RecordedRange& operator=(const RecordedRange&) = delete;

  bool backed_up() const override { return false; }

 private:
  Router& router_;
  std::shared_ptr<Recorder> recorder_;
};

// A recording is of one host.
const Archive& archive_to_record(const RunningDaemon& daemon, const v1::RecordRequest& request) {
  const Archive& all = daemon.archive();
  if (all.hosts().empty()) return all;
  check_range(request.range());
  const TimeRange range = resolve_recorded(request.range(), all.extent().value_or(TimeRange{}));
  const QueryInput chosen = on_hosts({all, range}, request.filter());
  if (has_several_hosts(chosen)) {
    throw needs_one_host(chosen.archive.hosts(), "a recording holds one host");
  }
  return chosen.archive;
}

void record_range(RunningDaemon& daemon, const v1::RecordRequest& request, const CallPtr& call) {
  // The daemon's archive outlives every call.
  const std::shared_ptr<const Archive> archive(std::shared_ptr<void>(),
                                               &archive_to_record(daemon, request));
  const auto recorder =
      std::make_shared<Recorder>(daemon.router(), call, archive, request, [&daemon, archive] {
        return daemon.collector() != nullptr ? daemon.loaded_images() : archive->loaded_images();
      });
  call->when_finished([weak = std::weak_ptr(recorder)] {
    if (const auto running = weak.lock()) running->cut_short();
  });

  v1::Range range = daemon.traces().from_loan(request.range(), *call);
  const auto cpus = hold_sampling(daemon, range, cpus_named_by(request));
  TraceNames needed{{request.traces().begin(), request.traces().end()}};
  if (reaches_ahead(range)) needed.add_events(request.events());
  const Traces::Hold hold = needed.empty() ? nullptr : daemon.traces().hold(needed, *call);

  const bool may_lie_ahead =
      range.has_for_ns() || range.until_finished() || range.has_until_unix_ns();
  range.set_follow(may_lie_ahead && daemon.collector() != nullptr);
  range.clear_interval_ns();
  daemon.answer_range(range, kUsualRange, Effort::none,
                      std::make_shared<RecordedRange>(daemon.router(), call, recorder),
                      [recorder, hold, cpus](const QueryInput& input, Call& /*to*/) {
                        recorder->extend(input.range);
                      });
  recorder->begin();
}

// Lets one burst run at a time.
class BurstTurns {
 public:
  void take(const std::shared_ptr<Burst>& burst) {
    const std::lock_guard lock(mutex_);
    const std::shared_ptr<Burst> last = last_.lock();
    if (last && !last->stopped()) {
      throw Error("cannot start a burst", "another is running", "wait for it to end");
    }
    last_ = burst;
  }

 private:
  std::mutex mutex_;
  std::weak_ptr<Burst> last_;
};

using SideAnswer = std::function<void(const QueryInput&)>;

void resolve_side(RunningDaemon& daemon, const v1::DiffSide& side, v1::Filter filter,
                  const CallPtr& call, SideAnswer answer_all) {
  if (!side.hosts().empty()) *filter.mutable_hosts() = side.hosts();
  check_hosts(daemon.archive(), filter);
  SideAnswer answer = [filter, answer_all = std::move(answer_all)](const QueryInput& all) {
    answer_all(on_hosts(all, filter));
  };
  v1::Range range = side.range();
  range.clear_follow();
  if (!side.has_recording()) {
    daemon.answer_range(
        range, kUsualRange, Effort::none, call,
        [answer = std::move(answer)](const QueryInput& input, Call&) { answer(input); });
    return;
  }
  check_range(range);
  const Archive* file = daemon.archive().recording(side.recording());
  if (file == nullptr) throw UsageError("the daemon replays no such recording");
  answer({*file, resolve_recorded(range, file->extent().value_or(TimeRange{})),
          [file] { return file->loaded_images(); }, [call] { return call->cancelled(); }});
}

void send_comparison(const v1::DiffRequest& request, const QueryInput& before,
                     const QueryInput& after, Call& call) {
  const code::LocateFunction locate = code::locator_for(caller_of(call.peer()), after.cancelled);
  if (!request.format().empty()) {
    v1::ExportRequest report;
    report.set_format(request.format());
    *report.mutable_filter() = request.filter();
    return call.send(export_view(
        report, after,
        {.before = before, .list = code::lister_for({}, after.cancelled), .locate = locate}));
  }
  const SourceArchive earlier(before, request.filter(), request.by(), locate);
  const SourceArchive later(after, request.filter(), request.by(), locate);
  v1::DiffAnswer answer = diff_view(request, earlier.input(), later.input());
  earlier.add_notices(*answer.mutable_before());
  later.add_notices(*answer.mutable_after());
  *answer.mutable_coverage() = answer.after();
  call.send(answer);
}

void compare_sides(RunningDaemon& daemon, const v1::DiffRequest& request, const CallPtr& call) {
  if (!request.format().empty() && request.format() != "html") {
    throw UsageError("a comparison can be exported only as html");
  }
  const TraceNames needed = traces_for(request.filter());
  const v1::Range& later = request.after().range();
  const v1::Range& ahead = reaches_ahead(later) ? later : request.before().range();
  std::shared_ptr<const void> cpus;
  if (needed.traces.empty()) cpus = hold_sampling(daemon, ahead, cpus_named_by(request));
  const Traces::Hold hold = reaches_ahead(ahead) ? daemon.traces().hold(needed, *call) : nullptr;
  resolve_side(daemon, request.before(), request.filter(), call,
               [&daemon, request, call, hold, cpus](const QueryInput& before) {
                 resolve_side(
                     daemon, request.after(), request.filter(), call,
                     [&daemon, request, call, before, hold, cpus](const QueryInput& after) {
                       const Nanos longer = std::max(before.range.to - before.range.from,
                                                     after.range.to - after.range.from);
                       daemon.router().proceed(call, lane_for(Effort::stacks, longer),
                                               [request, call, before, after] {
                                                 send_comparison(request, before, after, *call);
                                               });
                     });
               });
}

}  // namespace

void serve_recordings(RunningDaemon& daemon) {
  daemon.router().on<v1::RecordRequest>(
      [&daemon, turns = std::make_shared<BurstTurns>()](const auto& request, const CallPtr& call) {
        check_hosts(daemon.archive(), request.filter());
        if (request.frequency() == 0 && request.window_ns() == 0) {
          return record_range(daemon, request, call);
        }
        const auto burst = std::make_shared<Burst>(daemon, request, call);
        turns->take(burst);
        burst->start();
      });
  daemon.router().on<v1::DiffRequest>([&daemon](const auto& request, const CallPtr& call) {
    compare_sides(daemon, request, call);
  });
}

}  // namespace kheat
