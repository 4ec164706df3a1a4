#include "daemon/alerts/sinks/delivery.h"

#include <fmt/format.h>

#include "common/error.h"
#include "common/text.h"
#include "daemon/alerts/sinks/payloads.h"
#include "daemon/base/host.h"
#include "daemon/process/run_program.h"

namespace kheat {
namespace {

std::string host_name() { return printable(this_host().name); }

std::optional<DeliveryFailure> run_command_sink(const SinkOptions& sink, const v1::Alert& alert,
                                                int stop) {
  ConfinedProgram program{.arguments = sink.command,
                          .environment = proxy_environment(),
                          .user = sink.endpoint.user,
                          .input = alert_json(alert, host_name()),
                          .timeout = sink.endpoint.timeout};
  program.arguments.front() = find_command(sink.command.front());
  program.environment.push_back(fmt::format("PATH={}", kSinkSearchPath));
  program.environment.emplace_back("LANG=C.UTF-8");
  const ConfinedOutcome outcome = run_program(program, stop);
  if (outcome.status == 0) return std::nullopt;
  return DeliveryFailure{outcome.failure};
}

std::optional<DeliveryFailure> post_to_sink(const SinkOptions& sink,
                                            const std::vector<v1::Alert>& alerts, int stop) {
  PostRequest request{.headers = {"Content-Type: application/json"}};
  if (sink.type == SinkOptions::Type::webhook) {
    request.body = alert_json(alerts.front(), host_name());
  } else {
    request.url = alertmanager_url(sink.endpoint.url);
    request.body = alertmanager_json(alerts, host_name(), sink.instance, wall_now());
  }
  return post(sink.endpoint, request, stop).failure;
}

}  // namespace

std::optional<DeliveryFailure> deliver(const SinkOptions& sink,
                                       const std::vector<v1::Alert>& alerts, int stop) {
  try {
    return sink.type == SinkOptions::Type::command ? run_command_sink(sink, alerts.front(), stop)
                                                   : post_to_sink(sink, alerts, stop);
  } catch (const Error& error) {
    return DeliveryFailure{error.what() + (error.cause().empty() ? "" : ": " + error.cause())};
  }
}

}  // namespace kheat
