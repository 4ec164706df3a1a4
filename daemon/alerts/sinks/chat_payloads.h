#pragma once

#include <string>

#include "daemon/alerts/sinks/alert_message.h"

// A message as each chat service's incoming webhook takes it. No name in it becomes a mention, a
// link or other markup. Pure functions.
namespace kheat {

// Block Kit's rich text, in which a text element is literal.
std::string slack_json(const AlertMessage& message);

// An Adaptive Card of text runs, which, unlike text blocks and facts, take no Markdown.
std::string teams_json(const AlertMessage& message);

// An embed. Discord has no literal text, so Markdown is escaped, and mentions are switched off.
std::string discord_json(const AlertMessage& message);

// A card, whose text is a subset of HTML and can mention nobody.
std::string google_chat_json(const AlertMessage& message);

// The URL that Discord hands out, with two additions. It names version 10 of the API, since older
// ones give a rate limit's pause in milliseconds. And it asks Discord to answer only once it has
// saved the message, since it reports no failure to do so otherwise.
std::string discord_url(std::string url);

}  // namespace kheat
