#include <algorithm>
#include <memory>
#include <mutex>

#include "daemon/export/export.h"
#include "daemon/query/views/diff.h"
#include "daemon/service/core.h"
#include "daemon/service/features.h"
#include "daemon/service/ranges/ranges.h"
#include "daemon/service/recording/burst.h"
#include "daemon/service/recording/forwarded_call.h"
#include "daemon/service/recording/recorder.h"
#include "daemon/service/traces/traces.h"
#include "daemon/symbols/code/lister.h"

namespace kheat {
namespace {

// Stands in for a recorder's call while the daemon follows its range. The recorder keeps its own
// place, so no stretch need be skipped for a slow client; and when this ends, the range has.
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

void record_range(Core& core, Traces& traces, const v1::RecordRequest& request,
                  const CallPtr& call) {
  // The daemon's archive outlives every call.
  const std::shared_ptr<const Archive> archive(std::shared_ptr<void>(), &core.archive());
  const auto recorder = std::make_shared<Recorder>(core.router(), call, archive, request,
                                                   [&core] { return core.loaded_images(); });
  call->when_finished([weak = std::weak_ptr(recorder)] {
    if (const auto running = weak.lock()) running->cut_short();
  });

  Traces::Hold hold;
  if (!request.traces().empty()) {
    hold = traces.hold({request.traces().begin(), request.traces().end()}, *call);
  }

  v1::Range range = request.range();
  const bool may_lie_ahead =
      range.has_for_ns() || range.until_finished() || range.has_until_unix_ns();
  range.set_follow(may_lie_ahead && core.collector() != nullptr);
  range.clear_interval_ns();
  core.answer_range(
      range, kUsualRange, Effort::none,
      std::make_shared<RecordedRange>(core.router(), call, recorder),
      [recorder, hold](const Source& source, Call& /*to*/) { recorder->extend(source.range); });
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

using SideAnswer = std::function<void(const Source&)>;

void resolve_side(Core& core, const v1::DiffSide& side, const CallPtr& call, SideAnswer answer) {
  v1::Range range = side.range();
  range.clear_follow();
  if (!side.has_recording()) {
    core.answer_range(
        range, kUsualRange, Effort::none, call,
        [answer = std::move(answer)](const Source& source, Call&) { answer(source); });
    return;
  }
  check_range(range);
  const Archive* file = core.archive().recording(side.recording());
  if (file == nullptr) throw UsageError("the daemon replays no such recording");
  answer({*file, resolve_recorded(range, file->extent().value_or(TimeRange{})),
          [file] { return file->loaded_images(); }, [call] { return call->cancelled(); }});
}

void compare_sides(Core& core, const v1::DiffRequest& request, const CallPtr& call) {
  if (!request.format().empty() && request.format() != "html") {
    throw UsageError("a comparison can be exported only as html");
  }
  resolve_side(core, request.before(), call, [&core, request, call](const Source& before) {
    resolve_side(core, request.after(), call, [&core, request, call, before](const Source& after) {
      const Nanos longer =
          std::max(before.range.to - before.range.from, after.range.to - after.range.from);
      core.router().proceed(call, lane_for(Effort::stacks, longer), [request, call, before, after] {
        if (request.format().empty()) return call->send(diff_view(request, before, after));
        v1::ExportRequest report;
        report.set_format(request.format());
        *report.mutable_filter() = request.filter();
        call->send(export_view(report, after,
                               {.before = before, .list = code::lister_for({}, after.cancelled)}));
      });
    });
  });
}

}  // namespace

void serve_recordings(Core& core, const std::shared_ptr<Traces>& traces) {
  core.router().on<v1::RecordRequest>([&core, traces, turns = std::make_shared<BurstTurns>()](
                                          const auto& request, const CallPtr& call) {
    if (request.frequency() == 0 && request.window_ns() == 0) {
      return record_range(core, *traces, request, call);
    }
    const auto burst = std::make_shared<Burst>(core, request, call);
    turns->take(burst);
    burst->start();
  });
  core.router().on<v1::DiffRequest>(
      [&core](const auto& request, const CallPtr& call) { compare_sides(core, request, call); });
}

}  // namespace kheat
