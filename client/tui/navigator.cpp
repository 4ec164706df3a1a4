#include "client/tui/navigator.h"

#include <algorithm>
#include <cstdlib>
#include <map>

#include "client/time_spec.h"
#include "client/tui/keys.h"
#include "common/error.h"
#include "common/text.h"

namespace kheat {
namespace {

constexpr std::size_t kDeepestLevel = 64;
constexpr std::size_t kLongestLine = 200;

std::string first_tab_for(const Preferences& preferences) {
  if (preferences.by.empty()) return preferences.sort.empty() ? "" : "Functions";
  if (preferences.by == "function") return "Functions";
  if (preferences.by == "module" || preferences.by == "subsystem" || preferences.by == "syscall") {
    return "Modules";
  }
  return preferences.by == "cpu" ? "CPUs" : "Processes";
}

// The nearest line to `from` that passes the test, or `from`.
template <typename Test>
std::size_t nearest_line(const std::vector<Line>& lines, std::size_t from, Test test) {
  for (std::size_t distance = 0; distance <= lines.size() + from; ++distance) {
    for (const std::size_t at : {from + distance, from - distance}) {
      if (at < lines.size() && test(lines[at])) return at;
    }
  }
  return from;
}

// False if the key neither adds nor deletes a character.
bool edit_line(std::string& text, int key) {
  if (key == keys::kBackspace) {
    // A character ends at the first byte that is not a UTF-8 continuation.
    while (!text.empty() && (static_cast<unsigned char>(text.back()) & 0xc0U) == 0x80) {
      text.pop_back();
    }
    if (!text.empty()) text.pop_back();
  } else if (key == keys::kEraseLine) {
    text.clear();
  } else if (key >= ' ' && key < keys::kUp && text.size() < kLongestLine) {
    text += static_cast<char>(key);
  } else {
    return false;
  }
  return true;
}

}  // namespace

Navigator::Navigator(std::vector<Tab> tabs, v1::Filter filter, Preferences preferences,
                     Period period)
    : tabs_(std::move(tabs)), preferences_(std::move(preferences)), period_(period) {
  open({.filter = std::move(filter)});
}

bool Navigator::open(Subject subject, char key) {
  Level level{std::move(subject)};
  Preferences chosen = preferences_;
  if (!levels_.empty()) chosen.by = level.subject.by.empty() ? "function" : level.subject.by;
  const std::string first = level.subject.tab.empty() ? first_tab_for(chosen) : level.subject.tab;
  bool has_key = key == 0;
  for (const Tab& tab : tabs_) {
    std::unique_ptr<Screen> screen = tab.make(level.subject, chosen);
    if (!screen) continue;
    if (key != 0 ? tab.key == key : tab.title == first) level.current = level.panes.size();
    has_key = has_key || tab.key == key;
    level.panes.push_back({tab, std::move(screen)});
  }
  if (level.panes.empty() || !has_key) return false;
  if (levels_.size() == kDeepestLevel) levels_.erase(levels_.begin() + 1);
  levels_.push_back(std::move(level));
  return true;
}

Question Navigator::question() const {
  const Level& level = levels_.back();
  Question question{period_.range(), level.subject.filter,
                    valid_utf8(level.panes[level.current].search)};
  if (side_ != Side::both) {
    question.filter.set_kernel(side_ == Side::kernel);
    question.filter.set_user(side_ == Side::user);
  }
  return question;
}

std::string_view Navigator::side() const {
  if (side_ == Side::both) return "";
  return side_ == Side::kernel ? "kernel only" : "user only";
}

Page Navigator::page(Room body, WallTime now) {
  Pane& current = pane();
  if (!current.failure.empty()) return {.if_empty = current.failure};
  if (!current.answered) return {.if_empty = period_.recorded() ? "Reading..." : "Sampling..."};
  Page page = current.screen->page(body, now);
  if (!current.search.empty()) {
    const std::string wanted = lower_case(current.search);
    std::erase_if(page.lines, [&](const Line& line) {
      return !line.name.empty() && lower_case(line.name).find(wanted) == std::string::npos;
    });
    page.if_empty = "Nothing matches the search. Esc clears it.";
    page.start_at = -1;
  }

  // Until it is moved, the cursor stays at the start, and not with the line that was there.
  if (current.cursor_name.empty()) {
    current.cursor = static_cast<std::size_t>(std::max(page.start_at, 0));
  }
  current.cursor = nearest_line(page.lines, current.cursor, [&](const Line& line) {
    return line.name == current.cursor_name && !line.name.empty();
  });
  current.cursor =
      nearest_line(page.lines, current.cursor, [](const Line& line) { return !line.name.empty(); });

  const std::size_t height = std::max<std::size_t>(body.height, 1);
  const std::size_t margin =
      current.cursor_name.empty() ? height / 2 : std::min<std::size_t>(1, height / 3);
  const auto less = [](std::size_t a, std::size_t b) { return a > b ? a - b : 0; };
  current.top = std::min(current.top, less(current.cursor, margin));
  current.top = std::max(current.top, less(current.cursor + 1 + margin, height));
  current.top = std::min(current.top, less(page.lines.size(), height));
  return page;
}

Navigator::Outcome Navigator::press(int key, Room body, WallTime now) {
  if (helping_) {
    helping_ = false;
    return key == 'q' ? Outcome::quit : Outcome::redraw;
  }
  remark_.clear();
  if (time_prompt_) return type_time(*time_prompt_, key, now);
  const Page shown = page(body, now);
  if (move_cursor(key, shown, body)) return Outcome::redraw;
  if (typing_) return type(key);
  if (key == 'q' || key == 'Q') return Outcome::quit;
  helping_ = key == '?' || key == 'h' || key == keys::kF1;
  typing_ = key == '/';
  if (key == 'g') {
    time_prompt_.emplace();
    return Outcome::redraw;
  }
  if (key == 'U' || key == 'K' || key == 'k') {
    // As in perf top, U hides user code and K hides the kernel.
    const Side chosen = key == 'K' ? Side::user : Side::kernel;
    side_ = side_ == chosen ? Side::both : chosen;
    return Outcome::ask_again;
  }
  const bool changed = move_in_time(key) || drill(key, shown) || move_between_tabs(key, shown) ||
                       pane().screen->press(key);
  return changed ? Outcome::ask_again : Outcome::redraw;
}

Navigator::Outcome Navigator::type(int key) {
  std::string& search = pane().search;
  if (key == keys::kEnter || key == keys::kEscape) typing_ = false;
  if (key == keys::kEscape) {
    search.clear();
  } else if (!edit_line(search, key)) {
    return Outcome::redraw;
  }
  pane().cursor_name.clear();
  return Outcome::ask_again;
}

// A time that is refused stays on the line, to be corrected.
Navigator::Outcome Navigator::type_time(TimePrompt& prompt, int key, WallTime now) {
  if (key != keys::kEnter && key != keys::kEscape) {
    if (edit_line(prompt.text, key)) prompt.failure.clear();
    return Outcome::redraw;
  }
  const std::string text = valid_utf8(trim(prompt.text));
  if (key == keys::kEscape || text.empty()) {
    time_prompt_.reset();
    return Outcome::redraw;
  }
  try {
    period_.go_to(text, now);
  } catch (const Error& error) {
    prompt.failure = error.describe();
    return Outcome::redraw;
  }
  time_prompt_.reset();
  remark_ = doubt_about_moment(text).value_or("");
  return Outcome::ask_again;
}

bool Navigator::move_cursor(int key, const Page& page, Room body) {
  const auto lines = static_cast<std::ptrdiff_t>(page.lines.size());
  const auto screenful = static_cast<std::ptrdiff_t>(body.height);
  const std::map<int, std::ptrdiff_t> moves{{keys::kUp, -1},
                                            {keys::kDown, 1},
                                            {keys::kPageUp, -screenful},
                                            {keys::kPageDown, screenful},
                                            {keys::kHome, -lines},
                                            {keys::kEnd, lines}};
  const auto move = moves.find(key);
  if (move == moves.end()) return false;

  Pane& current = pane();
  const std::ptrdiff_t step = move->second < 0 ? -1 : 1;
  auto at = static_cast<std::ptrdiff_t>(current.cursor);
  for (std::ptrdiff_t left = std::abs(move->second); left > 0;) {
    at += step;
    if (at < 0 || at >= lines) break;
    if (page.lines[static_cast<std::size_t>(at)].name.empty()) continue;
    current.cursor = static_cast<std::size_t>(at);
    current.cursor_name = page.lines[current.cursor].name;
    --left;
  }
  return true;
}

bool Navigator::move_in_time(int key) {
  if (key == ' ' || key == 'f') {
    period_.toggle_pause();
  } else if (key == '[') {
    period_.earlier();
  } else if (key == ']') {
    period_.later();
  } else if (key == '+' || key == '=') {
    period_.longer();
  } else if (key == '-') {
    period_.shorter();
  } else {
    return false;
  }
  return true;
}

bool Navigator::switch_to(std::size_t pane) {
  if (pane >= levels_.back().panes.size()) return false;
  levels_.back().current = pane;
  return true;
}

bool Navigator::move_between_tabs(int key, const Page& page) {
  const Level& level = levels_.back();
  const std::size_t count = level.panes.size();
  const bool enters = key == keys::kEnter && level.subject.kind == Subject::Kind::function;
  if (key == keys::kTab || enters) return switch_to((level.current + 1) % count);
  if (key == keys::kBackTab) return switch_to((level.current + count - 1) % count);
  if (key >= '1' && key <= '9') return switch_to(static_cast<std::size_t>(key - '1'));
  if (key == '0') return switch_to(9);
  // A letter opens a view of the line under the cursor. If the line has no such view, switching to
  // the tab with that letter would look like one. That is right only in a function's own tabs,
  // where every line is about the same function.
  if (!page.lines.empty() && level.subject.kind != Subject::Kind::function) return false;
  for (std::size_t i = 0; i < count; ++i) {
    if (key != 0 && level.panes[i].tab.key == key) return switch_to(i);
  }
  return false;
}

bool Navigator::drill(int key, const Page& page) {
  Pane& current = pane();
  if (key == keys::kEscape || key == keys::kLeft || key == keys::kBackspace) {
    if (!current.search.empty()) {
      current.search.clear();
    } else if (levels_.size() > 1) {
      levels_.pop_back();
    }
    return true;
  }
  if (const Subject& here = levels_.back().subject; key == 'w' && here.name != kWhySubject) {
    return open({Subject::Kind::other, "Why", here.filter, std::string(kWhySubject)});
  }
  if (current.cursor >= page.lines.size() || !page.lines[current.cursor].opens) return false;
  Subject subject = page.lines[current.cursor].opens();
  if (key == keys::kEnter || key == keys::kRight) return open(std::move(subject));
  if (key == 'd' && !subject.module.empty()) {
    return open(
        module_subject(subject.builtin.empty() ? subject.module : subject.builtin, subject.filter));
  }
  return key >= 'a' && key <= 'z' && open(std::move(subject), static_cast<char>(key));
}

}  // namespace kheat
