#include "daemon/alerts/sinks/alert_message.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "common/source_place.h"
#include "common/text.h"
#include "daemon/alerts/alert_log.h"

namespace kheat {
namespace {

constexpr std::size_t kLongestSummary = 400;
constexpr std::size_t kLongestFact = 250;
constexpr int kShownFrames = 8;

// "2026-12-25 03:00:00 UTC".
std::string utc_moment(std::int64_t unix_ns) {
  const std::string text = format_rfc3339(wall_from_ns(unix_ns));
  return fmt::format("{} {} UTC", text.substr(0, 10), text.substr(11, 8));
}

AlertMessage::Tone tone_of(const v1::Alert& alert) {
  if (!is_open(alert)) return AlertMessage::Tone::good;
  if (alert.severity() == "critical") return AlertMessage::Tone::critical;
  return alert.severity() == "warning" ? AlertMessage::Tone::warning : AlertMessage::Tone::info;
}

std::vector<AlertMessage::Fact> facts_of(const v1::Alert& alert, const v1::Evidence& evidence) {
  std::vector<AlertMessage::Fact> facts;
  const auto add = [&facts](std::string label, std::string_view text) {
    if (!trim(text).empty()) facts.push_back({std::move(label), one_line(text, kLongestFact)});
  };
  const auto add_gist = [&](std::string label, const v1::Gist& gist) {
    if (gist.cause().empty()) return;
    add(std::move(label), fmt::format("{}, {}", cost_text(alert, gist.cores(), 1), gist.cause()));
  };
  const auto add_heaviest = [&](std::string label, const auto& shares) {
    if (shares.empty()) return;
    add(std::move(label),
        fmt::format("{} ({})", name_with_place(shares[0]), cost_text(alert, shares[0].cores(), 1)));
  };
  add("What it means", alert.explanation());
  add_gist("At firing", alert.at_firing());
  add_gist(is_open(alert) ? "Now" : "Last", alert.latest());
  add_heaviest("Entered through", evidence.entry_points());
  add_heaviest("Heaviest call", evidence.core_work());
  add_heaviest("Heaviest script line", evidence.script_lines());
  add("One incident with", fmt::format("{}", fmt::join(alert.related(), ", ")));
  add("Rule", fmt::format("{} ({}): {}", alert.rule(), alert.severity(), alert.condition()));
  add("Began", utc_moment(alert.started_unix_ns()));
  if (!is_open(alert)) add("Ended", utc_moment(alert.ended_unix_ns()));
  return facts;
}

AlertMessage::Listing stack_listing(const v1::Alert& alert, const v1::HotStack& stack) {
  AlertMessage::Listing listing{fmt::format("Hottest stack ({}), the running function first",
                                            cost_text(alert, stack.cores(), 1))};
  const int shown = std::min(stack.frames_size(), kShownFrames);
  for (int n = 1; n <= shown; ++n) {
    listing.lines.push_back(
        one_line(stack.frames(stack.frames_size() - n), AlertMessage::kLongestLine));
  }
  if (shown < stack.frames_size()) {
    listing.lines.push_back(fmt::format("({} more)", stack.frames_size() - shown));
  }
  return listing;
}

}  // namespace

std::string one_line(std::string_view text, std::size_t most) {
  constexpr std::string_view kGap = "...";
  std::string line = printable(text);
  if (line.size() <= most) return line;
  const auto continues = [&line](std::size_t at) {
    return at < line.size() && (static_cast<unsigned char>(line[at]) & 0xc0U) == 0x80;
  };
  std::size_t from = (most - kGap.size()) / 2;
  std::size_t to = line.size() - from;
  while (continues(from)) --from;
  while (continues(to)) ++to;
  return line.replace(from, to - from, kGap);
}

AlertMessage alert_message(const v1::Alert& alert, const std::string& host) {
  AlertMessage message{.state = alert.test() ? "test" : alert.state(),
                       .summary = one_line(host + ": " + alert.summary(), kLongestSummary),
                       .tone = tone_of(alert)};
  if (alert.test()) {
    message.facts = {{"Sent by", "kheat alerts test"}, {"At", utc_moment(alert.fired_unix_ns())}};
    return message;
  }
  const v1::Evidence& evidence =
      alert.has_latest_evidence() ? alert.latest_evidence() : alert.evidence();
  message.facts = facts_of(alert, evidence);
  if (!evidence.stacks().empty() && !evidence.stacks(0).frames().empty()) {
    message.listings.push_back(stack_listing(alert, evidence.stacks(0)));
  }
  AlertMessage::Listing commands{"For more, run on that host",
                                 {fmt::format("kheat alerts show {}", alert.id())}};
  if (alert.has_command()) commands.lines.push_back(alert.command());
  if (alert.module().empty()) commands.lines.emplace_back("kheat status");
  message.listings.push_back(std::move(commands));
  return message;
}

}  // namespace kheat
