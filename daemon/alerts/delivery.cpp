#include "daemon/alerts/delivery.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/utsname.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>

#include "common/error.h"
#include "common/text.h"
#include "common/unique_fd.h"
#include "daemon/alerts/confined_run.h"
#include "daemon/alerts/payloads.h"
#include "daemon/alerts/post/protocol.h"
#include "daemon/base/files.h"

namespace kheat {
namespace {

constexpr std::string_view kSearchPath =
    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

std::string host_name() {
  utsname system{};
  uname(&system);
  return printable(system.nodename);
}

std::vector<std::string> sink_environment() {
  std::vector<std::string> environment{fmt::format("PATH={}", kSearchPath), "LANG=C.UTF-8"};
  for (const char* name : {"http_proxy", "https_proxy", "HTTPS_PROXY", "no_proxy", "NO_PROXY"}) {
    if (const char* value = secure_getenv(name)) {
      environment.push_back(fmt::format("{}={}", name, value));
    }
  }
  return environment;
}

std::string find_command(const std::string& name) {
  if (name.starts_with('/')) return name;
  for (const std::string_view folder : split(kSearchPath, ':')) {
    if (std::string path = fmt::format("{}/{}", folder, name); path_exists(path)) return path;
  }
  throw Error(fmt::format("there is no command \"{}\"", name));
}

// Beside kheatd in a build, and in libexec once installed.
UniqueFd open_poster() {
  std::array<char, PATH_MAX> self{};
  const ssize_t size = readlink("/proc/self/exe", self.data(), self.size() - 1);
  const std::string_view path(self.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0)));
  const std::string folder(path.substr(0, path.rfind('/')));
  for (const std::string& place : {folder, folder + "/../" KHEAT_LIBEXEC}) {
    if (UniqueFd file(open((place + "/kheat-post").c_str(), O_PATH | O_CLOEXEC)); file) return file;
  }
  throw Error("cannot find kheat-post", "it is neither beside kheatd nor in " KHEAT_LIBEXEC);
}

std::string read_small_file(const std::string& path, std::size_t limit) {
  if (std::optional<std::string> content = read_file(path, limit)) return std::move(*content);
  throw Error("cannot read " + path, errno_text(errno));
}

std::optional<DeliveryFailure> run_command_sink(ConfinedProgram program, const SinkOptions& sink,
                                                const v1::Alert& alert, int stop) {
  program.arguments = sink.command;
  program.arguments.front() = find_command(sink.command.front());
  program.input = alert_json(alert, host_name());
  const ConfinedOutcome outcome = run_confined(program, stop);
  if (outcome.status == 0) return std::nullopt;
  return DeliveryFailure{outcome.failure};
}

// The token and the certificates are read anew each time, so replacing them needs no reload.
std::optional<DeliveryFailure> post_to_sink(ConfinedProgram program, const SinkOptions& sink,
                                            const std::vector<v1::Alert>& alerts, int stop) {
  const bool webhook = sink.type == SinkOptions::Type::webhook;
  const std::array fields{
      webhook ? sink.url : alertmanager_url(sink.url),
      sink.token_file.empty() ? "" : read_token(sink.token_file),
      sink.ca_file.empty() ? "" : read_small_file(sink.ca_file, 1U << 20U),
      webhook ? alert_json(alerts.front(), host_name())
              : alertmanager_json(alerts, host_name(), wall_now()),
  };
  if (!sink.ca_file.empty() && (fields[2].empty() || fields[2].find('\0') != std::string::npos)) {
    throw Error("cannot use " + sink.ca_file, "it holds no certificates in PEM");
  }
  const UniqueFd poster = open_poster();
  program.arguments = {"kheat-post"};
  program.executable = poster.get();
  program.input = fmt::format("{}", fmt::join(fields, std::string_view("\0", 1)));
  const ConfinedOutcome outcome = run_confined(program, stop);
  if (outcome.status == 0) return std::nullopt;
  return DeliveryFailure{outcome.failure, outcome.status == kPostRejected};
}

}  // namespace

std::string read_token(const std::string& path) {
  const std::string content = read_small_file(path, 8192);
  std::string_view token = content;
  if (token.starts_with("\xef\xbb\xbf")) token.remove_prefix(3);
  token = trim(token);
  if (token.empty() ||
      !std::all_of(token.begin(), token.end(), [](char c) { return c > ' ' && c <= '~'; })) {
    throw Error("cannot use " + path, "it does not hold exactly one word",
                "put the token alone in the file");
  }
  return std::string(token);
}

std::optional<DeliveryFailure> deliver(const SinkOptions& sink,
                                       const std::vector<v1::Alert>& alerts, int stop) {
  const ConfinedProgram program{
      .environment = sink_environment(), .user = sink.user, .timeout = sink.timeout};
  try {
    return sink.type == SinkOptions::Type::command
               ? run_command_sink(program, sink, alerts.front(), stop)
               : post_to_sink(program, sink, alerts, stop);
  } catch (const Error& error) {
    return DeliveryFailure{error.what() + (error.cause().empty() ? "" : ": " + error.cause())};
  }
}

}  // namespace kheat
