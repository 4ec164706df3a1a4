#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "daemon/model/health.h"
#include "daemon/query/engine/query_input.h"
#include "daemon/server/call.h"
#include "daemon/server/http_call.h"
#include "kheat/v1/common.pb.h"

namespace kheat {

class Collector;
class Metrics;
class Pushes;
class Traces;
struct Config;
struct ReportParts;

// What a request without a range is about.
inline constexpr Nanos kUsualRange = 10 * kSecond;

// The running daemon, as each of its services (services.h) sees it. Any thread.
class RunningDaemon {
 public:
  // Answers the call once, over the input's range.
  using Answer = std::function<void(const QueryInput&, Call&)>;

  virtual ~RunningDaemon() = default;

  virtual Router& router() = 0;
  virtual const Archive& archive() const = 0;
  // Null when the daemon replays recordings.
  virtual Collector* collector() = 0;
  virtual Traces& traces() = 0;
  // Null when the daemon replays recordings.
  virtual const Pushes* pushes() const = 0;
  // What is in the kernel now, or was at the end of the recordings.
  virtual std::vector<LoadedImage> loaded_images() const = 0;
  // The configuration that is in force.
  virtual std::shared_ptr<const Config> config() const = 0;

  // Calls `apply` on the main thread after each reload that was accepted.
  virtual void on_reload(std::function<void()> apply) = 0;

  // Calls `listener` on the collector's thread with each new window, once the archive has it,
  // until it returns false. It must not block.
  virtual void on_window(std::function<bool(const WindowPtr&)> listener) = 0;

  // Adds to what `kheat status` and /metrics show.
  virtual void on_health(std::function<void(Health&)> report) = 0;
  // The daemon's health now, with what each on_health() callback adds.
  virtual Health health() const = 0;
  // Adds labelled series to /metrics: see daemon/server/metrics.h.
  virtual void on_metrics(std::function<void(Metrics&)> report) = 0;

  // Adds to each HTML report, on the query pool.
  virtual void on_report(std::function<void(const Peer&, ReportParts&)> add) = 0;
  // Calls every on_report() callback.
  virtual void add_report_parts(const Peer& peer, ReportParts& parts) const = 0;

  // Serves GET requests for a path, where HTTP is configured. Those under /debug/pprof/ also need
  // `pprof = true`.
  virtual void on_http(const std::string& path, HttpHandler handler) = 0;

  // Resolves a range, waits for it if it lies ahead, and runs `answer` in the lane that its effort
  // and the range's length call for: once, or once per stretch when following. `answer` is
  // destroyed when the call ends, so whatever it holds lasts exactly that long. A range with
  // nothing set means the last `usual`, or all of a recording.
  virtual void answer_range(const v1::Range& range, Nanos usual, Effort effort, CallPtr call,
                            Answer answer) = 0;
};

}  // namespace kheat
