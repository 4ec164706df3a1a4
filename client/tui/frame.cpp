#include "client/tui/frame.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "client/output/coverage.h"
#include "client/output/format.h"
#include "common/text.h"
#include "proto/coverage_notes.h"

namespace kheat {
namespace {

constexpr std::array<std::pair<std::string_view, std::string_view>, 18> kKeyHelp{{
    {"Up Down PgUp PgDn", "move; Home and End go to either end"},
    {"Enter, Right", "open: module, function, callers, callees, code"},
    {"Esc, Left", "go back, or clear the search"},
    {"Tab, 1 to 9, 0", "choose a tab"},
    {"/", "show only the lines that hold some text"},
    {"w", "what is wrong, in full; Enter on a finding goes deeper"},
    {"a  c  e", "the function's annotated code, callers, callees"},
    {"d", "zoom into the function's module"},
    {"t", "the processes behind the line"},
    {"b", "on Modules and Processes: group in another way"},
    {"s", "on Functions: sort by total or by self"},
    {"U or k, K", "hide user code, hide the kernel"},
    {"Space, f", "pause, or go back to now"},
    {"[  ]    -  +", "earlier, later; a shorter or longer range"},
    {"g", "go to a time, such as 03:00, 5m or yesterday noon"},
    {"Ctrl-L", "draw everything again"},
    {"?, h, F1", "this list"},
    {"q, Ctrl-C", "quit"},
}};

// Puts a text at each end of a row. The left one is cut if they do not fit.
std::string spread(const std::string& left, const std::string& right, std::size_t width) {
  const std::size_t room = width - std::min(width, display_width(right) + 1);
  const std::string cut = cut_to(left, room);
  return cut + std::string(room - display_width(cut) + 1, ' ') + right;
}

// Losses first, then limits, as far as there is room. The lack of a PMU is permanent, so
// totals_line() has a shorter note for it.
std::vector<Spans> notice_lines(const Surroundings& surroundings, Room terminal, WallTime now) {
  if (!surroundings.coverage) return {};
  v1::Coverage coverage = *surroundings.coverage;
  coverage.clear_event();
  for (v1::Coverage& host : *coverage.mutable_hosts()) host.clear_event();
  const Caveats caveats = caveats_of(coverage, now, surroundings.topics);
  std::vector<Spans> lines;
  for (const std::string& loss : caveats.losses) {
    const std::string text = warning_text(loss, terminal.width);
    for (const std::string_view line : split(trim(text), '\n')) {
      lines.push_back({{std::string(line), Style::hot}});
    }
  }
  const std::size_t room = terminal.height / 6;
  if (room > 1 && lines.size() > room) {
    lines[room - 1] = {{"warning: there is more; kheat top --plain shows all.", Style::hot}};
  }
  for (const std::string& limit : caveats.limits) lines.push_back({{limit, Style::faint}});
  lines.resize(std::min(lines.size(), room));
  return lines;
}

Spans top_bar(Navigator& navigator, const Surroundings& surroundings, std::size_t width,
              WallTime now) {
  const Period& period = navigator.period();
  const std::string_view mode =
      period.recorded() ? "recording" : (period.live() ? "live" : "PAUSED");
  // A range that stands still is never "the last 10 s".
  const WallTime present = period.live() ? now : now + 5 * kSecond;
  std::string summary = surroundings.coverage ? headline(*surroundings.coverage, present) : "";
  if (surroundings.coverage && !surroundings.coverage->hosts().empty()) {
    constexpr std::size_t kRoomForNames = 20;
    const int count = surroundings.coverage->hosts_size();
    const std::string names = host_names(*surroundings.coverage, 3);
    summary = fmt::format("{}: {}",
                          count > 1 && display_width(names) > kRoomForNames
                              ? count_of(static_cast<std::uint64_t>(count), "host")
                              : names,
                          summary);
  }
  if (summary.size() + mode.size() + 10 > width) {
    summary = summary.substr(0, summary.rfind(" (100%"));
  }
  return {{spread(" kheat  " + summary, fmt::format("{} ", mode), width), Style::bar}};
}

Spans tab_bar(const std::vector<Navigator::Level>& levels, std::size_t width) {
  const Navigator::Level& level = levels.back();
  std::size_t used = 0;
  for (const Navigator::Pane& pane : level.panes) used += pane.tab.title.size() + 2;
  const bool numbered = levels.size() == 1 && used + 2 * level.panes.size() <= width;

  std::string path;
  for (std::size_t i = 1; i < levels.size(); ++i) {
    const std::string title = printable(levels[i].subject.title);
    const bool fits = display_width(path) + display_width(title) + used + 5 <= width;
    path = fits && !path.empty() ? fmt::format("{} > {}", path, title) : title;
  }
  Spans spans;
  if (!path.empty()) {
    spans.push_back({' ' + cut_to(path, width - std::min(width, used + 2)) + ' ', Style::heading});
  }
  for (std::size_t i = 0; i < level.panes.size(); ++i) {
    const std::string number = numbered ? fmt::format("{} ", (i + 1) % 10) : "";
    spans.push_back({fmt::format(" {}{} ", number, level.panes[i].tab.title),
                     i == level.current ? Style::selected : Style::plain});
  }
  spans.emplace_back();
  return spans;
}

void add_help(std::vector<Spans>& rows) {
  rows.push_back({{"KEYS (any key returns)", Style::heading}});
  for (const auto& [key, meaning] : kKeyHelp) {
    rows.push_back({{fmt::format("  {:<20}", key), Style::heading}, {std::string(meaning)}});
  }
}

void add_page(Navigator& navigator, Room body, WallTime now, std::vector<Spans>& rows) {
  const Page page = navigator.page(body, now);
  const Navigator::Pane& pane = navigator.pane();
  rows.push_back({{page.lines.empty() ? "" : page.titles, Style::heading}});
  if (page.lines.empty()) {
    const std::string text = wrap(page.if_empty, body.width, "  ");
    for (const std::string_view line : split(text, '\n')) rows.push_back({{printable(line)}});
  }
  for (std::size_t i = pane.top; i < std::min(page.lines.size(), pane.top + body.height); ++i) {
    const Line& line = page.lines[i];
    const bool selected = i == pane.cursor && !line.name.empty();
    rows.push_back({{line.text, selected ? Style::selected : line.style}});
  }
}

Spans totals_line(const Surroundings& surroundings, std::size_t width) {
  std::string totals;
  if (surroundings.coverage && surroundings.coverage->covered_seconds() > 0) {
    totals = sample_count(*surroundings.coverage);
    if (surroundings.topics.kernel_code && surroundings.coverage->event() == "cpu-clock") {
      totals += " No PMU.";
    }
  }
  return {{spread(totals, surroundings.own_cost, width), Style::faint}};
}

// What stands above the last lines for the moment, in place of the notices.
std::vector<Spans> reply_lines(const Navigator& navigator, std::size_t width) {
  const auto& prompt = navigator.time_prompt();
  std::vector<Spans> lines;
  for (const std::string_view whole : split(prompt ? prompt->failure : navigator.remark(), '\n')) {
    if (whole.empty()) continue;
    const std::string text = wrap(whole, width);
    for (const std::string_view line : split(trim(text), '\n')) {
      lines.push_back({{std::string(line), prompt ? Style::hot : Style::warm}});
    }
  }
  return lines;
}

Spans keys_line(Navigator& navigator) {
  if (const auto& prompt = navigator.time_prompt()) {
    return {{"Go to: " + printable(prompt->text), Style::heading},
            {" ", Style::selected},
            {prompt->text.empty() ? "  03:00, 5m, yesterday noon, 02:00..02:30 or now; Esc cancels"
                                  : "  Enter goes there, Esc cancels",
             Style::faint}};
  }
  const std::string search = printable(navigator.pane().search);
  if (navigator.typing()) {
    return {{"/" + search, Style::heading},
            {" ", Style::selected},
            {"  Enter keeps it, Esc clears it", Style::faint}};
  }
  Spans spans;
  if (!search.empty()) spans.push_back({fmt::format("/{}  ", search), Style::warm});
  if (!navigator.side().empty()) {
    spans.push_back({fmt::format("{}  ", navigator.side()), Style::warm});
  }
  constexpr std::array<std::pair<const char*, const char*>, 7> kHints{{{"?", "keys"},
                                                                       {"q", "quit"},
                                                                       {"Enter", "open"},
                                                                       {"Esc", "back"},
                                                                       {"/", "search"},
                                                                       {"Space", "pause"},
                                                                       {"[ ] g", "history"}}};
  for (const auto& [key, meaning] : kHints) {
    spans.push_back({key, Style::heading});
    spans.push_back({fmt::format(" {}  ", meaning), Style::faint});
  }
  return spans;
}

}  // namespace

Room body_room(const Surroundings& surroundings, Room terminal, WallTime now) {
  // The bar, the tabs, the titles, the totals and the keys.
  const std::size_t taken =
      5 + (surroundings.banner.empty() ? 0 : 1) + notice_lines(surroundings, terminal, now).size();
  return {terminal.width, terminal.height - std::min(terminal.height, taken)};
}

std::vector<Spans> compose_frame(Navigator& navigator, const Surroundings& surroundings,
                                 Room terminal, WallTime now) {
  std::vector<Spans> rows{top_bar(navigator, surroundings, terminal.width, now),
                          tab_bar(navigator.levels(), terminal.width)};
  if (!surroundings.banner.empty()) rows.push_back({{' ' + surroundings.banner, Style::alarm}});
  std::vector<Spans> foot;
  if (navigator.helping()) {
    add_help(rows);
  } else {
    add_page(navigator, body_room(surroundings, terminal, now), now, rows);
    foot = reply_lines(navigator, terminal.width);
    if (foot.empty()) foot = notice_lines(surroundings, terminal, now);
    // On a small screen the prompt comes first.
    foot.resize(std::min(foot.size(), terminal.height - std::min<std::size_t>(terminal.height, 2)));
  }
  foot.push_back(totals_line(surroundings, terminal.width));
  foot.push_back(keys_line(navigator));
  rows.resize(terminal.height - std::min(terminal.height, foot.size()));
  rows.insert(rows.end(), foot.begin(), foot.end());
  return rows;
}

}  // namespace kheat
