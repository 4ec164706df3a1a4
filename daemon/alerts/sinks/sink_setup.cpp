#include "daemon/alerts/sinks/sink_setup.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>

#include "common/error.h"
#include "common/privilege.h"
#include "common/text.h"
#include "common/unique_fd.h"
#include "daemon/alerts/sinks/sink_types.h"
#include "daemon/base/files.h"

namespace kheat {
namespace {

constexpr std::size_t kLargestSecret = 8192;

// By the mode alone. A file with an access list is given the benefit of the doubt.
bool mode_allows(const std::filesystem::path& path, const Identity& user, mode_t wanted) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return false;
  const unsigned shift = status.st_uid == user.uid ? 6 : status.st_gid == user.gid ? 3 : 0;
  return ((status.st_mode >> shift) & wanted) == wanted ||
         getxattr(path.c_str(), "system.posix_acl_access", nullptr, 0) > 0;
}

// What follows "#!"; empty for any other program.
std::string interpreter_of(const std::string& path) {
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  std::array<char, 256> start{};
  const ssize_t size = file ? read(file.get(), start.data(), start.size()) : 0;
  std::string_view line(start.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0)));
  if (!line.starts_with("#!")) return {};
  line.remove_prefix(std::min(line.find_first_not_of(" \t", 2), line.size()));
  return std::string(line.substr(0, line.find_first_of(" \t\n")));
}

void check_program(const std::string& path, const std::string& user_name,
                   const std::optional<Identity>& user) {
  const auto refuse = [&path](const std::string& why) { return Error("cannot run " + path, why); };
  std::error_code failure;
  const std::filesystem::path real = std::filesystem::canonical(path, failure);
  if (failure) throw refuse(errno_text(failure.value()));
  if (!std::filesystem::is_regular_file(real, failure)) throw refuse("it is not a regular file");
  if (struct statvfs mount{}; statvfs(real.c_str(), &mount) == 0 && (mount.f_flag & ST_NOEXEC)) {
    throw refuse("its file system is mounted noexec");
  }
  const std::string interpreter = interpreter_of(real);
  if (interpreter.ends_with('\r')) throw refuse("its lines end as on Windows");
  if (!interpreter.empty() && !path_exists(interpreter)) {
    throw refuse("there is no interpreter " + interpreter);
  }
  if (!user) {
    if (access(real.c_str(), X_OK) != 0) throw refuse(errno_text(errno));
    return;
  }
  if (!mode_allows(real, *user, interpreter.empty() ? S_IXOTH : S_IXOTH | S_IROTH)) {
    throw refuse(fmt::format("its mode does not let user {} run it", user_name));
  }
  for (std::filesystem::path folder = real; folder.has_relative_path();) {
    folder = folder.parent_path();
    if (mode_allows(folder, *user, S_IXOTH)) continue;
    throw refuse(fmt::format("user {} may not enter {}", user_name, folder.string()));
  }
}

// Nothing if the sink runs as the daemon's own user, or if there is no such user.
std::optional<Identity> identity_to_check(const std::string& user) {
  if (geteuid() != 0) return std::nullopt;
  try {
    return identity_of(user);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

std::string find_command(const std::string& name) {
  if (name.starts_with('/')) return name;
  for (const std::string_view folder : split(kSinkSearchPath, ':')) {
    if (std::string path = fmt::format("{}/{}", folder, name); path_exists(path)) return path;
  }
  throw Error(fmt::format("there is no command \"{}\"", name));
}

Endpoint endpoint_of(const SinkOptions& sink) {
  Endpoint endpoint = sink.endpoint;
  if (sink.url_file.empty()) return endpoint;
  endpoint.url = trim(read_regular_file(sink.url_file, kLargestSecret));
  const std::string scheme = split_url(endpoint.url).value_or(UrlParts{}).scheme;
  if (scheme != "http" && scheme != "https") {
    throw Error("cannot use " + sink.url_file, "it does not hold one http:// or https:// URL");
  }
  return endpoint;
}

std::string read_routing_key(const SinkOptions& sink) {
  return read_regular_token(sink.routing_key_file);
}

std::vector<std::string> sink_warnings(const SinkOptions& sink) {
  const std::string title = "Sink " + sink.name;
  std::vector<std::string> warnings;
  const auto check_file = [&](const std::function<void()>& read) {
    warn_if_fails(warnings, title, "Correct the file, or its path.", read);
  };
  Endpoint endpoint = sink.endpoint;
  check_file([&] { endpoint = endpoint_of(sink); });
  for (std::string& it : endpoint_warnings(endpoint, title)) warnings.push_back(std::move(it));
  if (!sink.routing_key_file.empty()) check_file([&] { read_routing_key(sink); });
  if (!sink.mail.password_file.empty()) check_file([&] { read_password(sink.mail.password_file); });
  if (sink.type == SinkOptions::Type::command) {
    warn_if_fails(warnings, title, "Install the program, or correct its command.", [&] {
      check_program(find_command(sink.command.front()), endpoint.user,
                    identity_to_check(endpoint.user));
    });
  }
  if (const auto wrong = wrong_sink_type(sink.type, endpoint.url); wrong && wrong->cannot_work) {
    warnings.push_back(fmt::format("{} cannot work: {}.", title, wrong->advice));
  }
  return warnings;
}

std::optional<std::string> sink_advice(const SinkOptions& sink) {
  try {
    const auto wrong = wrong_sink_type(sink.type, endpoint_of(sink).url);
    if (!wrong || wrong->cannot_work) return std::nullopt;
    return fmt::format("Sink {}: {}.", sink.name, wrong->advice);
  } catch (const Error&) {
    // sink_warnings() tells of the url_file.
    return std::nullopt;
  }
}

}  // namespace kheat
