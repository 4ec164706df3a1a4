#include "daemon/alerts/sinks/chat_payloads.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "common/text.h"

namespace kheat {
namespace {

using ChatJson = nlohmann::ordered_json;

struct ToneStyle {
  std::uint32_t rgb;
  const char* slack_emoji;
  const char* teams_color;
};

const ToneStyle& style_of(const AlertMessage& message) {
  static constexpr auto kStyles = std::to_array<ToneStyle>({
      {0x2e9e4f, "white_check_mark", "good"},
      {0x3b82c4, "information_source", "accent"},
      {0xd98a00, "warning", "warning"},
      {0xd93636, "rotating_light", "attention"},
  });
  return kStyles.at(static_cast<std::size_t>(message.tone));
}

std::string joined_lines(const AlertMessage::Listing& listing) {
  return fmt::format("{}", fmt::join(listing.lines, "\n"));
}

// The three characters that Slack's plain text and Google's cards give a meaning.
std::string with_entities(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    escaped += c == '&' ? "&amp;" : c == '<' ? "&lt;" : c == '>' ? "&gt;" : std::string(1, c);
  }
  return escaped;
}

ChatJson slack_text(const std::string& text) { return {{"type", "text"}, {"text", text}}; }

ChatJson slack_bold(const std::string& text) {
  ChatJson element = slack_text(text);
  element["style"]["bold"] = true;
  return element;
}

ChatJson slack_group(const char* type, const std::vector<ChatJson>& elements) {
  return {{"type", type}, {"elements", elements}};
}

// A run still expands "{{DATE(...)}}" and "{{TIME(...)}}". An invisible word joiner stops that.
ChatJson teams_run(std::string text, const ChatJson& style) {
  for (const char* function : {"{{DATE", "{{TIME"}) {
    for (std::size_t at = 0; (at = text.find(function, at)) != std::string::npos;) {
      text.insert(++at, "\u2060");
    }
  }
  ChatJson run{{"type", "TextRun"}, {"text", text}};
  run.update(style);
  return run;
}

ChatJson teams_line(const char* spacing, const std::string& text, const ChatJson& style) {
  return {{"type", "RichTextBlock"},
          {"spacing", spacing},
          {"inlines", ChatJson::array({teams_run(text, style)})}};
}

// Leaves alone what has no meaning where it stands, since a notification may show the backslashes.
std::string discord_text(std::string_view text) {
  std::string escaped;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    const bool before_blank = at + 1 == text.size() || text[at + 1] == ' ';
    const bool always = std::string_view("\\*_~|`<>[]@#/").find(c) != std::string_view::npos;
    const bool starts_list = (c == '-' && (at == 0 || before_blank)) || (c == '.' && before_blank);
    if (always || starts_list || (c == ':' && !before_blank)) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

// Nothing escapes a backtick in a code block, so it is spelled as printable() spells a byte.
std::string discord_code(const AlertMessage::Listing& listing) {
  std::string block = "```\n";
  for (const std::string& line : listing.lines) {
    const std::string spelled = fmt::format("{}", fmt::join(split(line, '`'), "\\x60"));
    block += one_line(spelled, AlertMessage::kLongestLine) + '\n';
  }
  return block + "```";
}

ChatJson google_paragraphs(const std::vector<std::string>& lines) {
  ChatJson widget;
  widget["textParagraph"]["text"] = fmt::format("{}", fmt::join(lines, "<br>"));
  return {{"widgets", ChatJson::array({widget})}};
}

}  // namespace

std::string slack_json(const AlertMessage& message) {
  std::vector<ChatJson> lead{{{"type", "emoji"}, {"name", style_of(message).slack_emoji}},
                             slack_bold(' ' + message.title())};
  for (const AlertMessage::Fact& fact : message.facts) {
    lead.push_back(slack_text("\n"));
    lead.push_back(slack_bold(fact.label + ": "));
    lead.push_back(slack_text(fact.text));
  }
  std::vector<ChatJson> parts{slack_group("rich_text_section", lead)};
  for (const AlertMessage::Listing& listing : message.listings) {
    parts.push_back(slack_group("rich_text_section", {slack_bold(listing.label)}));
    parts.push_back(slack_group("rich_text_preformatted", {slack_text(joined_lines(listing))}));
  }
  // Beside blocks, `text` serves only notifications.
  return ChatJson{{"text", with_entities(message.title())},
                  {"mrkdwn", false},
                  {"unfurl_links", false},
                  {"unfurl_media", false},
                  {"blocks", ChatJson::array({slack_group("rich_text", parts)})}}
      .dump();
}

std::string teams_json(const AlertMessage& message) {
  const ChatJson bold{{"weight", "bolder"}};
  ChatJson body = ChatJson::array();
  body.push_back(teams_line(
      "default", message.title(),
      {{"weight", "bolder"}, {"size", "medium"}, {"color", style_of(message).teams_color}}));
  for (const AlertMessage::Fact& fact : message.facts) {
    body.push_back(teams_line("small", fact.label + ": ", bold));
    body.back()["inlines"].push_back(teams_run(fact.text, ChatJson::object()));
  }
  for (const AlertMessage::Listing& listing : message.listings) {
    body.push_back(teams_line("default", listing.label, bold));
    for (const std::string& line : listing.lines) {
      body.push_back(teams_line("none", line, {{"fontType", "monospace"}}));
    }
  }
  const ChatJson card{{"$schema", "http://adaptivecards.io/schemas/adaptive-card.json"},
                      {"type", "AdaptiveCard"},
                      {"version", "1.2"},
                      {"msteams", {{"width", "Full"}}},
                      {"body", body}};
  const ChatJson attachment{{"contentType", "application/vnd.microsoft.card.adaptive"},
                            {"contentUrl", nullptr},
                            {"content", card}};
  return ChatJson{{"type", "message"}, {"attachments", ChatJson::array({attachment})}}.dump();
}

std::string discord_json(const AlertMessage& message) {
  ChatJson embed{{"color", style_of(message).rgb}, {"fields", ChatJson::array()}};
  for (const AlertMessage::Fact& fact : message.facts) {
    embed["fields"].push_back({{"name", fact.label}, {"value", discord_text(fact.text)}});
  }
  for (const AlertMessage::Listing& listing : message.listings) {
    embed["fields"].push_back({{"name", listing.label}, {"value", discord_code(listing)}});
  }
  return ChatJson{{"content", fmt::format("[{}] {}", message.state, discord_text(message.summary))},
                  {"embeds", ChatJson::array({embed})},
                  {"allowed_mentions", {{"parse", ChatJson::array()}}}}
      .dump();
}

std::string google_chat_json(const AlertMessage& message) {
  std::vector<std::string> lines{fmt::format(R"(<b><font color="#{:06x}">[{}]</font> {}</b>)",
                                             style_of(message).rgb, message.state,
                                             with_entities(message.summary))};
  for (const AlertMessage::Fact& fact : message.facts) {
    lines.push_back(fmt::format("<b>{}:</b> {}", fact.label, with_entities(fact.text)));
  }
  ChatJson sections = ChatJson::array({google_paragraphs(lines)});
  for (const AlertMessage::Listing& listing : message.listings) {
    lines = {fmt::format("<b>{}</b>", listing.label)};
    for (const std::string& line : listing.lines) lines.push_back(with_entities(line));
    sections.push_back(google_paragraphs(lines));
  }
  ChatJson card{{"cardId", "alert"}};
  card["card"]["sections"] = std::move(sections);
  // Not `text`, which has no way to escape "<users/all>".
  return ChatJson{{"fallbackText", message.title()}, {"cardsV2", ChatJson::array({card})}}.dump();
}

std::string discord_url(std::string url) {
  url = url.substr(0, url.find('#'));
  constexpr std::string_view kUnversioned = "/api/webhooks/";
  if (const std::size_t at = url.find(kUnversioned); at != std::string::npos) {
    url.replace(at, kUnversioned.size(), "/api/v10/webhooks/");
  }
  const std::size_t query = url.find('?');
  if (query == std::string::npos) return url + "?wait=true";
  return url.find("wait=", query) == std::string::npos ? url + "&wait=true" : url;
}

}  // namespace kheat
