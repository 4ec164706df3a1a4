#include "daemon/alerts/sinks/delivery.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "common/error.h"
#include "common/text.h"
#include "daemon/alerts/sinks/payloads.h"
#include "daemon/alerts/sinks/post/protocol.h"
#include "daemon/base/host.h"
#include "daemon/process/own_programs.h"
#include "daemon/process/run_program.h"

namespace kheat {
namespace {

std::string host_name() { return printable(this_host().name); }

std::vector<std::string> sink_environment() {
  std::vector<std::string> environment{fmt::format("PATH={}", kSinkSearchPath), "LANG=C.UTF-8"};
  for (const char* name : {"http_proxy", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY",
                           "no_proxy", "NO_PROXY"}) {
    if (const char* value = secure_getenv(name)) {
      environment.push_back(fmt::format("{}={}", name, value));
    }
  }
  return environment;
}

std::optional<DeliveryFailure> run_command_sink(ConfinedProgram program, const SinkOptions& sink,
                                                const v1::Alert& alert, int stop) {
  program.arguments = sink.command;
  program.arguments.front() = find_command(sink.command.front());
  program.input = alert_json(alert, host_name());
  const ConfinedOutcome outcome = run_program(program, stop);
  if (outcome.status == 0) return std::nullopt;
  return DeliveryFailure{outcome.failure};
}

DeliveryFailure failure_of_post(const ConfinedOutcome& outcome) {
  DeliveryFailure failure{outcome.failure};
  if (outcome.status == kPostRejected) failure.kind = DeliveryFailure::Kind::rejected;
  if (outcome.status == kPostRefused) failure.kind = DeliveryFailure::Kind::refused;
  if (outcome.output.starts_with(kPostRetryAfter)) {
    const std::string_view line = split(outcome.output, '\n').front();
    const auto seconds = parse_integer<std::int64_t>(line.substr(kPostRetryAfter.size()));
    failure.retry_after = std::min(seconds.value_or(0), kDay / kSecond) * kSecond;
  }
  return failure;
}

// Its files are read anew each time, so replacing them needs no reload.
std::optional<DeliveryFailure> post_to_sink(ConfinedProgram program, const SinkOptions& sink,
                                            const std::vector<v1::Alert>& alerts, int stop) {
  const bool webhook = sink.type == SinkOptions::Type::webhook;
  std::vector<std::string> fields{
      webhook ? sink.url : alertmanager_url(sink.url),
      read_token(sink),
      read_certificates(sink),
      webhook ? alert_json(alerts.front(), host_name())
              : alertmanager_json(alerts, host_name(), sink.instance, wall_now()),
  };
  for (std::string& header : read_headers(sink)) fields.push_back(std::move(header));
  program.arguments = {name_of(OwnProgram::post)};
  program.executable = descriptor_of(OwnProgram::post);
  program.input = fmt::format("{}", fmt::join(fields, std::string_view("\0", 1)));
  const ConfinedOutcome outcome = run_program(program, stop);
  if (outcome.status == 0) return std::nullopt;
  return failure_of_post(outcome);
}

}  // namespace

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
