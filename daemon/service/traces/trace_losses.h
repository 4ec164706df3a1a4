#pragma once

#include <map>
#include <mutex>

#include "daemon/model/health.h"
#include "daemon/model/window.h"

namespace kheat {

// Reports a problem when a trace has lately lost enough to change its answers. Any thread.
class TraceLosses {
 public:
  // Call it with every window, traced or not, so that old losses decay.
  void add(const Window& window);
  void report(Health& health) const;

 private:
  // Occurrences, each weighing less as it ages.
  struct Recent {
    double kept = 0;
    double lost = 0;
  };

  mutable std::mutex mutex_;
  std::map<Measure, Recent> measures_;
};

}  // namespace kheat
