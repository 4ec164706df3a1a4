#include "daemon/alerts/sinks/delivery.h"

#include <fmt/format.h>

#include "common/error.h"
#include "common/text.h"
#include "daemon/alerts/sinks/chat_payloads.h"
#include "daemon/alerts/sinks/payloads.h"
#include "daemon/alerts/sinks/service_error.h"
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

PostRequest json_request(std::string body, std::string url = {}) {
  return {.url = std::move(url),
          .headers = {"Content-Type: application/json"},
          .body = std::move(body)};
}

std::optional<DeliveryFailure> post_to_service(const SinkOptions& sink, const Endpoint& endpoint,
                                               const PostRequest& request, int stop) {
  PostOutcome outcome = post(endpoint, request, stop);
  if (!outcome.failure) return std::nullopt;
  const ServiceError error = parse_service_error(outcome.response);
  if (!error.message.empty()) outcome.explain(error.message);
  DeliveryFailure failure = outcome.failure.value_or(DeliveryFailure{});
  if (sink.type == SinkOptions::Type::discord && error.retry_after > 0ns) {
    failure.retry_after = error.retry_after;
  }
  // These services also answer 400 to a wrong key, and the alert must wait until that is mended.
  if (failure.kind == DeliveryFailure::Kind::rejected) {
    failure.kind = DeliveryFailure::Kind::refused;
  }
  return failure;
}

std::optional<DeliveryFailure> post_to_pagerduty(const SinkOptions& sink, const Endpoint& endpoint,
                                                 v1::Alert alert, int stop) {
  const std::string key = read_routing_key(sink);
  const auto send_event = [&] {
    PostRequest request = json_request(pagerduty_json(alert, host_name(), key));
    request.secret = key;
    return post_to_service(sink, endpoint, request, stop);
  };
  std::optional<DeliveryFailure> failure = send_event();
  if (failure || !alert.test()) return failure;
  // Nothing else would ever resolve a trial's incident.
  alert.set_state("resolved");
  failure = send_event();
  if (failure) failure->reason = "the trial's incident stays open: " + failure->reason;
  return failure;
}

std::optional<DeliveryFailure> attempt_delivery(const SinkOptions& sink,
                                                const std::vector<v1::Alert>& alerts, int stop) {
  using Type = SinkOptions::Type;
  const Endpoint endpoint = endpoint_of(sink);
  const v1::Alert& alert = alerts.front();
  const std::string host = host_name();
  const auto post_to_chat = [&](auto format, std::string url = {}) {
    return post_to_service(sink, endpoint,
                           json_request(format(alert_message(alert, host)), std::move(url)), stop);
  };
  switch (sink.type) {
    case Type::command:
      return run_command_sink(sink, alert, stop);
    case Type::webhook:
      return post(endpoint, json_request(alert_json(alert, host)), stop).failure;
    case Type::alertmanager: {
      std::string body = alertmanager_json(alerts, host, sink.instance, wall_now());
      return post(endpoint, json_request(std::move(body), alertmanager_url(endpoint.url)), stop)
          .failure;
    }
    case Type::slack:
      return post_to_chat(slack_json);
    case Type::teams:
      return post_to_chat(teams_json);
    case Type::discord:
      return post_to_chat(discord_json, discord_url(endpoint.url));
    case Type::google_chat:
      return post_to_chat(google_chat_json);
    case Type::pagerduty:
      return post_to_pagerduty(sink, endpoint, alert, stop);
    case Type::smtp:
      return send_mail(endpoint, sink.mail, alert_mail(alert, host, wall_now()), stop);
  }
  throw Error("the sink has no type");
}

}  // namespace

std::optional<DeliveryFailure> deliver(const SinkOptions& sink,
                                       const std::vector<v1::Alert>& alerts, int stop) {
  try {
    return attempt_delivery(sink, alerts, stop);
  } catch (const Error& error) {
    return failure_from(error);
  }
}

}  // namespace kheat
