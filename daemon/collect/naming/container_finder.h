#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/time.h"
#include "daemon/collect/naming/container_files.h"

namespace kheat {

// Looks containers' names up on another thread, so that a slow or hung file system costs those
// names only. There is at most one such thread, and only while questions are open. Nothing ever
// waits for it, not even the destructor. For one calling thread.
class ContainerFinder {
 public:
  using Find = std::function<ContainerName(const std::string& cgroup, std::uint32_t pid)>;

  // `find` may outlive the finder.
  explicit ContainerFinder(Find find);

  // False if too many questions are open, or no thread can be started.
  bool ask(std::uint64_t key, std::string cgroup, std::uint32_t pid, MonoTime now);
  std::vector<std::pair<std::uint64_t, ContainerName>> take_answers();

  // Since when questions have been open without a break, if any is.
  std::optional<MonoTime> busy_since() const;

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
  MonoTime busy_since_{};
};

}  // namespace kheat
