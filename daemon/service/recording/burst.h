#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "daemon/collect/collector.h"
#include "daemon/service/recording/recorder.h"
#include "daemon/service/running_daemon.h"
#include "daemon/store/store.h"

namespace kheat {

// A second sampler, with its own rate and window length, for the life of one call. Its windows pass
// through a store of their own, in memory, so history and alerts never see them.
class Burst : public std::enable_shared_from_this<Burst> {
 public:
  // Checks the request. Throws UsageError, or Error if the caller is not root.
  Burst(RunningDaemon& daemon, const v1::RecordRequest& request, CallPtr call);

  // Returns once it is sampling. The daemon's own window feed then owns it, until it has stopped.
  // Query pool.
  void start();

  bool stopped() const { return stopped_; }

 private:
  void take(Window window);
  void stop(const std::string& notice);
  void post(std::function<void(Burst&)> work);

  RunningDaemon& daemon_;
  std::weak_ptr<Call> call_;  // the recorder keeps it open
  CollectorOptions options_;
  std::optional<Nanos> length_;
  std::shared_ptr<Store> store_;
  std::shared_ptr<Recorder> recorder_;
  std::atomic<bool> stopped_ = false;

  // Only the thread of the burst's collector uses these.
  std::optional<WallTime> from_;
  WallTime told_until_{};
  bool full_ = false;

  std::unique_ptr<Collector> collector_;  // last, since its thread uses the rest
};

}  // namespace kheat
