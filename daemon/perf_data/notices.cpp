#include "daemon/perf_data/notices.h"

#include <fmt/format.h>

#include "common/text.h"

namespace kheat::perf {
namespace {

constexpr std::size_t kMostNotices = 500;
constexpr std::size_t kLongestNoticeText = 4096;

std::string notice_text(std::string_view text) {
  return valid_utf8(text.substr(0, kLongestNoticeText));
}

}  // namespace

void Notices::add(const std::string& name, std::map<std::string, std::string> details) {
  if (events_.size() == kMostNotices) {
    ++left_out_;
    return;
  }
  std::erase_if(details, [](const auto& detail) { return detail.second.empty(); });
  for (auto& detail : details) detail.second = notice_text(detail.second);
  events_.push_back({.name = notice_text(name), .details = std::move(details)});
}

std::vector<Event> Notices::dated(WallTime time) const {
  std::vector<Event> events = events_;
  if (left_out_ != 0) {
    events.push_back({.name = fmt::format("{} more notices are left out", left_out_)});
  }
  for (Event& event : events) event.time = time;
  return events;
}

}  // namespace kheat::perf
