// CPU time per module in /metrics.
#include <mutex>

#include "daemon/config/config.h"
#include "daemon/service/core.h"
#include "daemon/service/features.h"
#include "daemon/service/status/module_seconds.h"

namespace kheat {

void serve_module_metrics(Core& core) {
  struct Shared {
    std::mutex mutex;
    ModuleSeconds seconds;
  };
  const auto shared = std::make_shared<Shared>();
  core.on_window([&core, shared](const WindowPtr& window) {
    if (core.config()->http.listen) {
      const std::lock_guard lock(shared->mutex);
      shared->seconds.add(*window);
    }
    return true;
  });
  core.on_health([shared](Health& health) {
    const std::lock_guard lock(shared->mutex);
    shared->seconds.report(health);
  });
  core.on_metrics([shared](Metrics& out) {
    std::unique_lock lock(shared->mutex);
    const ModuleSeconds seconds = shared->seconds;
    lock.unlock();
    seconds.write(out);
  });
}

}  // namespace kheat
