#include "daemon/collect/naming/container_files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <vector>

#include "common/text.h"
#include "common/unique_fd.h"
#include "daemon/base/files.h"
#include "daemon/model/cgroup_paths.h"

namespace kheat {
namespace {

using Json = nlohmann::json;

constexpr std::size_t kLargestRuntimeFile = 2U << 20U;
constexpr std::size_t kLongestContainerName = 253;
constexpr std::size_t kLongestCommandLine = 64U << 10U;
constexpr int kMostAncestors = 32;

// Where containerd keeps NAMESPACE/ID/config.json: by itself, in k3s and RKE2, k0s and MicroK8s.
constexpr std::array kContainerdStates{"/run/containerd", "/run/k3s/containerd",
                                       "/run/k0s/containerd",
                                       "/var/snap/microk8s/common/run/containerd"};
constexpr std::string_view kContainerdTasks = "/io.containerd.runtime.v2.task";

bool is_container_name(std::string_view text) {
  return !text.empty() && text.size() <= kLongestContainerName &&
         text.find_first_not_of(
             "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-") == text.npos;
}

std::string pod_name(std::string_view space, std::string_view name) {
  return is_container_name(space) && is_container_name(name) ? fmt::format("{}/{}", space, name)
                                                             : "";
}

// Under a kubelet, Docker and CRI-O say "k8s_CONTAINER_POD_NAMESPACE_UID_ATTEMPT".
ContainerName from_runtime_name(std::string_view name) {
  const std::vector<std::string_view> words = split(name, '_');
  if (words.size() == 6 && words[0] == "k8s" && is_container_name(words[1])) {
    return {std::string(words[1]), pod_name(words[3], words[2])};
  }
  return {is_container_name(name) ? std::string(name) : ""};
}

// Null unless it is a small regular file that only root or kheatd's own user can write.
Json read_runtime_file(const std::string& path) {
  const UniqueFd file(::open(path.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode) ||
      (status.st_uid != 0 && status.st_uid != ::geteuid()) || (status.st_mode & S_IWOTH) != 0) {
    return {};
  }
  const auto text = read_file(fmt::format("/proc/self/fd/{}", file.get()), kLargestRuntimeFile);
  // Names are near the top. What lies deeper is most of the file, and is not built.
  const auto is_shallow = [](int depth, Json::parse_event_t, const Json&) { return depth <= 3; };
  return Json::parse(text.value_or(""), is_shallow, false);
}

const Json& member(const Json& object, const char* key) {
  static const Json none;
  return object.contains(key) ? object[key] : none;
}

std::string_view text_in(const Json& value) {
  return value.is_string() ? std::string_view(value.get_ref<const std::string&>()) : "";
}

// /var/log/containers/POD_NAMESPACE_CONTAINER-ID.log, whatever the runtime.
ContainerName from_kubelet(const std::string& root, const std::string& id) {
  const std::string ending = fmt::format("-{}.log", id);
  for (const std::string& file : list_directory(root + "/var/log/containers")) {
    if (!file.ends_with(ending)) continue;
    const auto words = split(std::string_view(file).substr(0, file.size() - ending.size()), '_');
    if (words.size() != 3 || !is_container_name(words[2])) continue;
    return {std::string(words[2]), pod_name(words[1], words[0])};
  }
  return {};
}

// /var/log/pods/NAMESPACE_POD_UID.
std::string pod_from_kubelet(const std::string& root, const std::string& id) {
  for (const std::string& folder : list_directory(root + "/var/log/pods")) {
    const auto words = split(folder, '_');
    if (words.size() == 3 && words[2] == id) return pod_name(words[0], words[1]);
  }
  return {};
}

ContainerName from_docker(const std::string& root, const std::string& id) {
  const Json settings = read_runtime_file(root + "/etc/docker/daemon.json");
  for (const std::string_view data :
       {text_in(member(settings, "data-root")), std::string_view("/var/lib/docker"),
        std::string_view("/var/snap/docker/common/var-lib-docker")}) {
    if (!data.starts_with('/')) continue;
    const Json config =
        read_runtime_file(fmt::format("{}{}/containers/{}/config.v2.json", root, data, id));
    const std::string_view name = text_in(member(config, "Name"));
    if (name.starts_with('/')) return from_runtime_name(name.substr(1));
  }
  return {};
}

// The storage that Podman and CRI-O share has a list in DRIVER-containers/.
ContainerName from_storage(const std::string& root, const std::string& id) {
  const std::string storage = root + "/var/lib/containers/storage";
  for (const std::string& folder : list_directory(storage)) {
    if (!folder.ends_with("-containers")) continue;
    for (const char* list : {"containers.json", "volatile-containers.json"}) {
      for (const Json& entry : read_runtime_file(fmt::format("{}/{}/{}", storage, folder, list))) {
        const Json& names = member(entry, "names");
        if (text_in(member(entry, "id")) != id || !names.is_array() || names.empty()) continue;
        return from_runtime_name(text_in(names.front()));
      }
    }
  }
  return {};
}

ContainerName from_annotations(const Json& annotations) {
  const auto value = [&](const char* key) { return text_in(member(annotations, key)); };
  std::string_view name = value("io.kubernetes.cri.container-name");
  // The other runtimes call a pod's own container so.
  if (value("io.kubernetes.cri.container-type") == "sandbox") name = "POD";
  if (name.empty()) name = value("nerdctl/name");
  return {is_container_name(name) ? std::string(name) : "",
          pod_name(value("io.kubernetes.cri.sandbox-namespace"),
                   value("io.kubernetes.cri.sandbox-name"))};
}

ContainerName from_containerd(const std::string& root, const std::string& id) {
  for (const char* state : kContainerdStates) {
    const std::string tasks = fmt::format("{}{}{}", root, state, kContainerdTasks);
    for (const std::string& space : list_directory(tasks)) {
      const Json config = read_runtime_file(fmt::format("{}/{}/{}/config.json", tasks, space, id));
      if (config.is_object()) return from_annotations(member(config, "annotations"));
    }
  }
  return {};
}

// `ctr run` takes a name for the id, and makes the cgroup /NAMESPACE/NAME.
bool may_be_from_ctr(CgroupParts parts) {
  return parts.size() >= 2 && !parts[0].ends_with(".slice") && is_container_name(parts[1]);
}

ContainerName from_ctr(const std::string& root, CgroupParts parts) {
  const bool runs = may_be_from_ctr(parts) &&
                    path_exists(fmt::format("{}{}{}/{}/{}/config.json", root, kContainerdStates[0],
                                            kContainerdTasks, parts[0], parts[1]));
  return {runs ? std::string(parts[1]) : ""};
}

// Podman's and CRI-O's containers run below `conmon -c ID -n NAME`. That also names those of users,
// and those whose storage is elsewhere.
ContainerName from_conmon(const std::string& root, const std::string& id, std::uint32_t pid) {
  for (int step = 0; step < kMostAncestors && pid > 1; ++step) {
    const std::string folder = fmt::format("{}/proc/{}", root, pid);
    const std::string status = read_file(folder + "/stat", kLongestCommandLine).value_or("");
    // "PID (NAME) STATE PARENT ..."
    const auto fields = split_words(std::string_view(status).substr(status.rfind(')') + 1));
    if (fields.size() < 2) break;
    pid = parse_integer<std::uint32_t>(fields[1]).value_or(0);
    if (status.find(" (conmon) ") == std::string::npos) continue;
    const std::string line = read_file(folder + "/cmdline", kLongestCommandLine).value_or("");
    const std::vector<std::string_view> words = split(line, '\0');
    const auto value_of = [&](std::string_view option) {
      const auto at = std::ranges::find(words, option);
      return words.end() - at > 1 ? at[1] : "";
    };
    if (value_of("-c") == id) return from_runtime_name(value_of("-n"));
  }
  return {};
}

}  // namespace

bool may_have_container_name(const std::string& cgroup) {
  const ContainerPlace place = place_of_cgroup(cgroup);
  return !place.container_id.empty() || !place.pod_id.empty() ||
         (place.container.empty() && may_be_from_ctr(parts_of_cgroup(cgroup)));
}

ContainerName find_container_name(const std::string& root, const std::string& cgroup,
                                  std::uint32_t pid) {
  const ContainerPlace place = place_of_cgroup(cgroup);
  ContainerName name;
  if (const std::string& id = place.container_id; !id.empty()) {
    for (const auto source : {from_kubelet, from_docker, from_storage, from_containerd}) {
      if (name.container.empty()) name = source(root, id);
    }
    if (name.container.empty()) name = from_conmon(root, id, pid);
  } else if (place.container.empty()) {
    name = from_ctr(root, parts_of_cgroup(cgroup));
  }
  if (name.pod.empty() && !place.pod_id.empty()) name.pod = pod_from_kubelet(root, place.pod_id);
  return name;
}

}  // namespace kheat
