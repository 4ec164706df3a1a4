#include "daemon/query/engine/task_names.h"

#include <utility>

#include "common/glob.h"
#include "daemon/model/cgroup_paths.h"

namespace kheat {

bool comm_matches(const std::string& glob, const std::string& name) {
  constexpr std::size_t kLongestComm = 15;
  if (glob_matches(glob, name)) return true;
  const std::string own = name.starts_with("kworker/") ? name.substr(0, name.find('+')) : name;
  // A name of just that length may have been cut.
  if (own.size() == kLongestComm && glob.starts_with(own) && own == name) return true;
  return (own != name && glob_matches(glob, own)) ||
         (own.size() > kLongestComm && glob_matches(glob, own.substr(0, kLongestComm)));
}

ContainerTitles container_titles(const Catalog& catalog, const Thread& thread) {
  ContainerTitles titles{catalog.labels[thread.container], catalog.labels[thread.pod]};
  if (titles.container.empty() && titles.pod.empty()) {
    // In place of a path there may be [other] or [unknown].
    const std::string& path = catalog.labels[thread.cgroup];
    if (path.empty()) return {std::string(kUnknownName), std::string(kUnknownName)};
    if (!path.starts_with('/')) return {path, path};
    ContainerPlace place = place_of_cgroup(path);
    titles = {std::move(place.container), std::move(place.pod)};
  }
  if (titles.container.empty()) titles.container = "[host]";
  if (titles.pod.empty()) titles.pod = "[no pod]";
  return titles;
}

}  // namespace kheat
