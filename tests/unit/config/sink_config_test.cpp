#include "daemon/config/sink_config.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "daemon/alerts/sinks/sink_setup.h"
#include "daemon/config/config.h"

namespace kheat {
namespace {

SinkOptions sink_from(const std::string& keys) {
  return parse_config("sink = [{" + keys + "}]", "k.toml").alerts.sinks.at(0);
}

std::string mail_keys(const std::string& url) {
  return "type = 'smtp', from = 'a@b', to = 'c@d', url = '" + url + "'";
}

TEST(SinkConfig, TypeIsKnownByItsUsualSpellings) {
  for (const std::string type : {"google-chat", "google_chat", "Google Chat", "gchat"}) {
    EXPECT_EQ(sink_from("url = 'https://h/x', type = '" + type + "'").name, "google-chat@h");
  }
  EXPECT_EQ(sink_from("type = 'MS-Teams', url_file = '/u'").name, "teams");
  EXPECT_EQ(sink_from("type = 'PagerDuty', routing_key_file = '/k'").endpoint.url,
            "https://events.pagerduty.com/v2/enqueue");
}

TEST(SinkConfig, StarttlsIsRequiredBeyondLoopback) {
  for (const char* url : {"smtp://LocalHost", "smtp://127.0.0.2:25", "smtp://[::1]:25/"}) {
    EXPECT_FALSE(sink_from(mail_keys(url)).mail.starttls) << url;
  }
  for (const char* url : {"smtp://mail", "smtp://127.0.0.1.example.org", "smtp://localhost.org",
                          "smtp://128.0.0.1", "smtps://localhost"}) {
    EXPECT_TRUE(sink_from(mail_keys(url)).mail.starttls) << url;
  }
  EXPECT_FALSE(sink_from(mail_keys("smtp://mail") + ", starttls = false").mail.starttls);
}

TEST(SinkConfig, MistakeIsExplainedWithoutItsSecret) {
  const std::string mail = mail_keys("smtp://mail");
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {"type = 'slak'", "did you mean \"slack\""},
      {"type = 'carrier pigeon'", "discord, google-chat, pagerduty, smtp"},
      {"type = 'slack', url = 'hooks/s3cret'", "not an http"},
      {"url = https://h/s3cret", "url = https://..."},
      {"type = 'slack', url_file = 'https://h/s3cret'", "not a path"},
      {"type = 'slack', url_file = 'hooks/s3cret'", "not an absolute path"},
      {"type = 'slack', url = 'http://h', url_file = '/u'", "leave one out"},
      {"type = 'slack', url = 'http://h', to = 'a@b'", "type slack has no such key"},
      {"type = 'pagerduty'", "routing_key_file"},
      {"type = 'slack', url = 'http://h', token_file = 's3cret'", "put the secret in a file"},
      {"type = 'slack', url = 'http://h', headers_file = 'Key: s3cret'",
       "put the secret in a file"},
      {"type = 'pagerduty', routing_key = 's3cret'", "routing_key_file"},
      {"type = 'pagerduty', routing_key_file = 's3cret'", "put the secret in a file"},
      {mail_keys("mail:25"), "not an smtp://"},
      {mail_keys("smtp://me:s3cret@mail"), "password_file"},
      {mail_keys("smtp://mail:465"), "smtps://"},
      {mail + ", password = 's3cret'", "password_file"},
      {mail + ", username = 'me'", "password_file"},
      {mail + ", user = 'me@example.org'", "as username"},
      {mail + ", username = 'me', password_file = '/p', starttls = false", "in the clear"},
      {mail + ", token_file = '/t'", "no such key"},
      {"type = 'smtp', url = 'smtp://m', from = 'a@b', to = []", "1 to 50"},
      {"type = 'smtp', url = 'smtp://m', from = 'a@b', to = 'root'", "not a mail address"},
      {R"(type = 'smtp', url = 'smtp://m', from = "a@b\r\nBcc: e@f")", "not a mail address"},
  };
  for (const auto& [keys, words] : mistakes) {
    try {
      sink_from(keys);
      ADD_FAILURE() << keys;
    } catch (const UsageError& error) {
      const std::string said = error.what() + error.cause() + error.fix();
      EXPECT_THAT(said, testing::HasSubstr(words)) << keys;
      EXPECT_THAT(said, testing::Not(testing::HasSubstr("s3cret")));
    }
  }
}

TEST(SinkConfig, WebhookAtAServiceIsToldItsTypeAndIsAProblemOnlyIfItCannotWork) {
  const auto webhook = [](const std::string& url) {
    return sink_from("type = 'webhook', url = 'https://" + url + "'");
  };
  for (const auto& [url, type] : {std::pair("discord.com/api/webhooks/1/x", "\"discord\""),
                                  {"chat.googleapis.com/v1/spaces/x", "\"google-chat\""},
                                  {"events.eu.pagerduty.com/v2/enqueue", "\"pagerduty\""}}) {
    EXPECT_THAT(sink_warnings(webhook(url)), testing::ElementsAre(testing::HasSubstr(type)));
  }
  for (const auto& [url, type] : {std::pair("hooks.slack.com/services/x", "\"slack\""),
                                  {"discord.com/api/webhooks/1/x/slack", "\"discord\""},
                                  {"a.westus.logic.azure.com:443/workflows/x", "\"teams\""},
                                  {"a.environment.api.powerplatform.com/x", "\"teams\""}}) {
    EXPECT_THAT(sink_warnings(webhook(url)), testing::IsEmpty());
    EXPECT_THAT(sink_advice(webhook(url)).value_or(""), testing::HasSubstr(type));
  }
  for (const char* url : {"hooks.slack.com/triggers/x", "notdiscord.com/api/x", "h/discord.com"}) {
    EXPECT_THAT(sink_warnings(webhook(url)), testing::IsEmpty());
    EXPECT_FALSE(sink_advice(webhook(url)));
  }
}

}  // namespace
}  // namespace kheat
