#pragma once

#include <cstdint>
#include <string>

namespace kheat {

// Empty where it was not found.
struct ContainerName {
  std::string container;
  std::string pod;  // "NAMESPACE/NAME"

  bool operator==(const ContainerName&) const = default;
};

// Whether a runtime may have left more about this cgroup than its path says. It reads nothing.
bool may_have_container_name(const std::string& cgroup);

// Looks in what runtimes and the kubelet leave on the host, below `root`, which is "" but in tests.
// `pid` was in that cgroup a moment ago, or is 0. It parses no file that a user could have written,
// and passes over a name that a runtime would not give. It blocks as long as the file systems do.
ContainerName find_container_name(const std::string& root, const std::string& cgroup,
                                  std::uint32_t pid);

}  // namespace kheat
