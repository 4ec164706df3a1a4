#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <nlohmann/json.hpp>

#include "common/text.h"
#include "daemon/alerts/sinks/chat_payloads.h"
#include "daemon/alerts/sinks/payloads.h"
#include "daemon/alerts/sinks/service_error.h"

namespace kheat {
namespace {

// With all that a message can show, and `name` wherever a user can choose one.
v1::Alert alert_naming(const std::string& name) {
  v1::Alert alert;
  alert.set_id(7);
  alert.set_state("resolved");
  alert.set_severity("warning");
  alert.set_kind("function");
  alert.set_module(name);
  alert.set_rule(name);
  alert.set_condition(name);
  alert.set_summary("function " + name + " takes 84% of one CPU");
  alert.set_explanation(std::string(1000, 'x'));
  alert.set_command("kheat why --since 2027-01-01T00:00:00Z --until 2027-01-01T00:00:10Z");
  alert.add_related(name);
  alert.mutable_at_firing()->set_cause(name);
  alert.mutable_latest()->set_cause(name);
  v1::Evidence& evidence = *alert.mutable_evidence();
  evidence.add_entry_points()->set_name(name);
  evidence.add_core_work()->set_name(name);
  evidence.add_script_lines()->set_name(name);
  v1::HotStack& stack = *evidence.add_stacks();
  for (int n = 0; n < 127; ++n) stack.add_frames(name);
  return alert;
}

void expect_within_limits(const std::string& name) {
  v1::Alert alert = alert_naming(name);
  const AlertMessage message = alert_message(alert, "db1");
  EXPECT_THAT(message.summary, testing::EndsWith(" takes 84% of one CPU"));

  const auto discord = nlohmann::json::parse(discord_json(message));
  EXPECT_LE(discord["content"].get<std::string>().size(), 2000U);
  std::size_t total = 0;
  for (const auto& field : discord["embeds"][0]["fields"]) {
    EXPECT_LE(field["value"].get<std::string>().size(), 1024U);
    total += field["name"].get<std::string>().size() + field["value"].get<std::string>().size();
  }
  EXPECT_LE(total, 6000U);
  EXPECT_LE(nlohmann::json::parse(slack_json(message))["text"].get<std::string>().size(), 4000U);
  EXPECT_LE(teams_json(message).size(), 28'000U);
  EXPECT_LE(google_chat_json(message).size(), 32'000U);

  alert.set_state("firing");
  const auto event = nlohmann::json::parse(pagerduty_json(alert, "db1", "key"));
  EXPECT_LE(event["dedup_key"].get<std::string>().size(), 255U);
  EXPECT_LE(event["payload"]["summary"].get<std::string>().size(), 1024U);
}

TEST(ServicePayloads, LongestNamesOfAnyByteFitEveryService) {
  for (int byte = 0; byte < 256; ++byte) {
    SCOPED_TRACE(byte);
    expect_within_limits(std::string(500, static_cast<char>(byte)));
  }
}

TEST(ServicePayloads, NameCannotEndDiscordsCodeBlockOrStartAList) {
  const auto fields = nlohmann::json::parse(
      discord_json(alert_message(alert_naming("- ```\n@here"), "db1")))["embeds"][0]["fields"];
  EXPECT_THAT(fields[3]["value"].get<std::string>(),
              testing::StartsWith(R"(\- \`\`\`\\x0a\@here)"));
  EXPECT_EQ(std::ranges::count(fields[fields.size() - 2]["value"].get<std::string>(), '`'), 6);
}

TEST(ServicePayloads, StackStartsAtTheRunningFunction) {
  v1::Alert alert = alert_naming("f");
  alert.mutable_evidence()->mutable_stacks(0)->add_frames("leaf");
  EXPECT_THAT(alert_message(alert, "db1").listings.at(0).lines,
              testing::ElementsAre("leaf", "f", "f", "f", "f", "f", "f", "f", "(120 more)"));
}

RC_GTEST_PROP(ServicePayloads, ShortenedTextIsOnePrintableLine, (const std::string& text)) {
  const auto most = *rc::gen::inRange<std::size_t>(3, 60);
  const std::string line = one_line("長" + text + "長", most);
  RC_ASSERT(line.size() <= most);
  RC_ASSERT(valid_utf8(line) == line);
  RC_ASSERT(line.find_first_of("\r\n") == std::string::npos);
}

std::string dedup_key_of(const v1::Alert& alert, const std::string& host = "db1") {
  return nlohmann::json::parse(pagerduty_json(alert, host, "key"))["dedup_key"];
}

TEST(ServicePayloads, DedupKeyIsOfHostRuleAndSubjectAlone) {
  // An upgrade must resolve the incidents that were opened before it.
  EXPECT_EQ(dedup_key_of(alert_naming("f")), "kheat/db1/f/function:f/b774807f1147b563");
  v1::Alert later = alert_naming("f");
  later.set_id(8);
  later.set_state("firing");
  EXPECT_EQ(dedup_key_of(later), dedup_key_of(alert_naming("f")));
  EXPECT_NE(dedup_key_of(later, "db2"), dedup_key_of(later));
  const std::string half(300, 'x');
  EXPECT_NE(dedup_key_of(alert_naming(half + 'a' + half)),
            dedup_key_of(alert_naming(half + 'b' + half)));
}

TEST(ServicePayloads, DiscordsUrlKeepsItsOwnVersionAndQuery) {
  EXPECT_EQ(discord_url("https://h/api/webhooks/1/t?thread_id=2"),
            "https://h/api/v10/webhooks/1/t?thread_id=2&wait=true");
  EXPECT_EQ(discord_url("https://h/api/v11/webhooks/1/t?wait=false"),
            "https://h/api/v11/webhooks/1/t?wait=false");
}

TEST(ServiceError, AnyResponseIsSafeToRead) {
  for (const std::string& response :
       {std::string(), std::string("no_service"), std::string(R"({"message": 5, "errors": null})"),
        R"({"errors":)" + std::string(4000, '[') + std::string(4000, ']') + '}',
        std::string(R"({"retry_after": -1})"), std::string(R"({"retry_after": "soon"})")}) {
    const ServiceError error = parse_service_error(response);
    EXPECT_EQ(error.message, "");
    EXPECT_EQ(error.retry_after, 0ns);
  }
  EXPECT_EQ(parse_service_error(R"({"retry_after": 1e300})").retry_after, kDay);
}

}  // namespace
}  // namespace kheat
