#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "daemon/collect/options.h"
#include "daemon/model/health.h"
#include "daemon/query/source.h"
#include "daemon/server/call.h"
#include "kheat/v1/common.pb.h"

namespace kheat {

class Collector;

// The running daemon, as each of its features sees it. Any thread.
class Core {
 public:
  // Answers the call once, over the source's range.
  using Answer = std::function<void(const Source&, Call&)>;

  virtual ~Core() = default;

  virtual Router& router() = 0;
  virtual const Archive& archive() const = 0;
  // Null when the daemon replays recordings.
  virtual Collector* collector() = 0;
  virtual CollectorOptions collector_options() const = 0;

  // Calls `listener` on the collector's thread with each new window, once the archive has it,
  // until it returns false. It must not block.
  virtual void on_window(std::function<bool(const WindowPtr&)> listener) = 0;

  // Adds to what `kheat status` and /metrics show.
  virtual void on_health(std::function<void(Health&)> report) = 0;

  // Resolves a range, waits for it if it lies ahead, and runs `answer` on the query pool: once,
  // or once per stretch when following. `answer` is destroyed when the call ends, so whatever it
  // holds lasts exactly that long. A range with nothing set means the last `usual`, or all of a
  // recording.
  virtual void answer_range(const v1::Range& range, Nanos usual, CallPtr call, Answer answer) = 0;

  // Serves a request that has a `range` with a function of (request, source) that returns the
  // answer.
  template <typename Request, typename View>
  void serve_view(View view, Nanos usual = 10 * kSecond) {
    router().on<Request>([this, view, usual](const Request& request, CallPtr call) {
      answer_range(
          request.range(), usual, std::move(call),
          [view, request](const Source& source, Call& to) { to.send(view(request, source)); });
    });
  }
};

// Each feature registers its handlers before the server starts, in a file of its own.
void serve_profiles(Core& core);
void serve_recordings(Core& core);

}  // namespace kheat
