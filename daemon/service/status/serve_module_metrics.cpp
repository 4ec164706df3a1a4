// CPU time per module in /metrics.
#include <mutex>

#include "daemon/config/config.h"
#include "daemon/service/running_daemon.h"
#include "daemon/service/services.h"
#include "daemon/service/status/module_seconds.h"

namespace kheat {

void serve_module_metrics(RunningDaemon& daemon) {
  struct Shared {
    std::mutex mutex;
    ModuleSeconds seconds;
  };
  const auto shared = std::make_shared<Shared>();
  daemon.on_window([&daemon, shared](const WindowPtr& window) {
    if (daemon.config()->http.listen) {
      const std::lock_guard lock(shared->mutex);
      shared->seconds.add(*window);
    }
    return true;
  });
  daemon.on_health([shared](Health& health) {
    const std::lock_guard lock(shared->mutex);
    shared->seconds.report(health);
  });
  daemon.on_metrics([shared](Metrics& out) {
    std::unique_lock lock(shared->mutex);
    const ModuleSeconds seconds = shared->seconds;
    lock.unlock();
    seconds.write(out);
  });
}

}  // namespace kheat
