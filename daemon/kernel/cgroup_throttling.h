#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "daemon/model/window.h"

namespace kheat {

// Notes for how long cgroups were held to their CPU quota. To read a cgroup's counters the kernel
// must add up every CPU's, so this reads only those of a few cgroups a window: the ones whose
// samples come nearest to their quota. One thread.
class CgroupThrottling {
 public:
  static constexpr std::size_t kMostRead = 16;

  // `root` is put before each path.
  explicit CgroupThrottling(const std::string& root);

  // Adds facts to a window that has its rows.
  void fill(Window& window);

 private:
  struct Cgroup {
    double quota = 0;  // in CPUs; 0 if it has none
    WallTime quota_read{};
    WallTime sampled{};
    Nanos used{};  // in this window, with the cgroups below it
    bool was_throttled = false;
    std::optional<Nanos> throttled;  // since it was made
    WallTime throttled_read{};
  };

  void count_use(const Window& window);
  double quota_of(const std::string& path) const;
  void read_throttling(const std::string& path, Cgroup& cgroup, Window& window) const;

  bool is_v1_;
  std::string mount_point_;
  std::map<std::string, Cgroup, std::less<>> cgroups_;
};

}  // namespace kheat
