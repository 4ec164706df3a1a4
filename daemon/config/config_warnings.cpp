#include "daemon/config/config_warnings.h"

#include <fmt/format.h>
#include <netdb.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <cerrno>
#include <optional>

#include "common/error.h"
#include "common/text.h"
#include "common/unique_fd.h"
#include "daemon/base/files.h"
#include "daemon/config/alert_config.h"
#include "daemon/config/push_config.h"
#include "daemon/kernel/cpus.h"

namespace kheat {
namespace {

// Warns only of a file in the way. kheatd makes a missing folder, and permissions cannot be judged
// here, since kheatd may run as another user.
std::optional<std::string> state_dir_warning(const std::string& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) == 0 ? S_ISDIR(status.st_mode) : errno != ENOTDIR) return {};
  return fmt::format(
      "No history can be kept in {}, since a file is in the way. Set history.state_dir to a "
      "directory.",
      path);
}

// Binds to port 0, since a running daemon may hold the configured port.
std::optional<std::string> listen_warning(const ListenAddress& address) {
  const addrinfo numeric{.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (::getaddrinfo(address.host.c_str(), nullptr, &numeric, &found) != 0) return {};
  const UniqueFd probe(::socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int failure =
      probe && ::bind(probe.get(), found->ai_addr, found->ai_addrlen) == 0 ? 0 : errno;
  ::freeaddrinfo(found);
  if (failure == 0) return {};
  return fmt::format("Nothing can listen on {}: {}. Set http.listen to an address of this host.",
                     address.host, errno_text(failure));
}

std::optional<std::string> frequency_warning(std::uint32_t frequency) {
  const auto most = read_number("/proc/sys/kernel/perf_event_max_sample_rate");
  if (!most || frequency <= *most) return {};
  return fmt::format(
      "The kernel allows {} samples a second, not {}. Lower sampling.frequency, or raise "
      "kernel.perf_event_max_sample_rate.",
      *most, frequency);
}

std::optional<std::string> cpus_warning(const CpuChoice& cpus) {
  const std::vector<unsigned> online = online_cpus("");
  if (!cpus.listed || online.empty() ||
      std::ranges::find_first_of(*cpus.listed, online) != cpus.listed->end()) {
    return {};
  }
  return fmt::format("sampling.cpus lists none of the CPUs that are online, which are {}.",
                     format_cpu_list(online));
}

}  // namespace

std::vector<std::string> config_warnings(const Config& config) {
  std::vector<std::string> warnings = alert_warnings(config.alerts, config.sampling);
  const auto add = [&warnings](std::optional<std::string> warning) {
    if (warning) warnings.push_back(std::move(*warning));
  };
  add(frequency_warning(config.sampling.frequency));
  add(cpus_warning(config.sampling.cpus));
  add(state_dir_warning(config.history.state_dir));
  if (config.http.listen) add(listen_warning(*config.http.listen));
  for (std::string& warning : push_warnings(config)) add(std::move(warning));
  return warnings;
}

}  // namespace kheat
