#include "daemon/alerts/sinks/sink_types.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "common/text.h"

namespace kheat {
namespace {

struct SinkTypeName {
  SinkOptions::Type type;
  std::string_view name;
  std::string_view spellings;  // in letters alone
};

constexpr auto kSinkTypeNames = std::to_array<SinkTypeName>({
    {SinkOptions::Type::command, "command", "command"},
    {SinkOptions::Type::webhook, "webhook", "webhook"},
    {SinkOptions::Type::alertmanager, "alertmanager", "alertmanager"},
    {SinkOptions::Type::slack, "slack", "slack"},
    {SinkOptions::Type::teams, "teams", "teams msteams microsoftteams"},
    {SinkOptions::Type::discord, "discord", "discord"},
    {SinkOptions::Type::google_chat, "google-chat", "googlechat gchat"},
    {SinkOptions::Type::pagerduty, "pagerduty", "pagerduty"},
    {SinkOptions::Type::smtp, "smtp", "smtp mail email"},
});

struct ServiceUrl {
  std::string_view domain;
  std::string_view path;  // its start
  SinkOptions::Type type;
  std::string_view title;
  // What becomes of a plain webhook's JSON there; empty if it is refused.
  std::string_view with_webhook;
};

constexpr std::string_view kAtSlack =
    "which shows only a webhook's text, and reads names in it as markup";
// A flow of one's own can take any JSON.
constexpr std::string_view kAtWorkflows =
    "whose stock flow for Teams takes a webhook's JSON and then shows nothing";

constexpr auto kServiceUrls = std::to_array<ServiceUrl>({
    {"hooks.slack.com", "/services/", SinkOptions::Type::slack, "Slack", kAtSlack},
    {"hooks.slack-gov.com", "/services/", SinkOptions::Type::slack, "Slack", kAtSlack},
    {"logic.azure.com", "/workflows/", SinkOptions::Type::teams, "Power Automate", kAtWorkflows},
    {"api.powerplatform.com", "/", SinkOptions::Type::teams, "Power Automate", kAtWorkflows},
    {"webhook.office.com", "/", SinkOptions::Type::teams, "Teams",
     "which shows only a webhook's text"},
    {"discord.com", "/api/", SinkOptions::Type::discord, "Discord", ""},
    {"discordapp.com", "/api/", SinkOptions::Type::discord, "Discord", ""},
    {"chat.googleapis.com", "/", SinkOptions::Type::google_chat, "Google Chat", ""},
    {"pagerduty.com", "/v2/enqueue", SinkOptions::Type::pagerduty, "PagerDuty", ""},
});

}  // namespace

std::string_view name_of(SinkOptions::Type type) {
  return std::ranges::find(kSinkTypeNames, type, &SinkTypeName::type)->name;
}

std::vector<std::string> sink_type_names() {
  std::vector<std::string> names;
  names.reserve(kSinkTypeNames.size());
  for (const SinkTypeName& entry : kSinkTypeNames) names.emplace_back(entry.name);
  return names;
}

std::optional<SinkOptions::Type> sink_type_named(std::string_view name) {
  std::string letters = lower_case(trim(name));
  std::erase_if(letters, [](char c) { return c == '-' || c == '_' || c == ' '; });
  for (const SinkTypeName& entry : kSinkTypeNames) {
    if (std::ranges::count(split_words(entry.spellings), letters) != 0) return entry.type;
  }
  return std::nullopt;
}

std::optional<WrongSinkType> wrong_sink_type(SinkOptions::Type type, std::string_view url) {
  const UrlParts parts = split_url(url).value_or(UrlParts{});
  const auto* service = std::ranges::find_if(kServiceUrls, [&parts](const ServiceUrl& it) {
    return ('.' + parts.host()).ends_with('.' + std::string(it.domain)) &&
           parts.rest.starts_with(it.path);
  });
  if (service == kServiceUrls.end() || service->type == type) return std::nullopt;
  const std::string_view effect = type == SinkOptions::Type::webhook ? service->with_webhook : "";
  if (type == SinkOptions::Type::webhook && service->type == SinkOptions::Type::discord &&
      split(parts.rest, '?').front().ends_with("/slack")) {
    return WrongSinkType{R"(its URL is Discord's, which reads names in a webhook's text as )"
                         R"(markup. Set type = "discord", and take /slack off the URL)"};
  }
  return WrongSinkType{
      .advice = fmt::format(R"(its URL is {}'s, {}. Set type = "{}")", service->title,
                            effect.empty() ? "which takes another format" : effect,
                            name_of(service->type)),
      .cannot_work = effect.empty()};
}

std::string trial_note(const SinkOptions& sink) {
  if (const auto wrong = wrong_sink_type(sink.type, sink.endpoint.url)) return wrong->advice;
  if (sink.type == SinkOptions::Type::teams) return "its flow runs later, so look in the channel";
  if (sink.type == SinkOptions::Type::pagerduty) return "triggered as info, and resolved at once";
  return {};
}

}  // namespace kheat
