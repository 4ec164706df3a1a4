#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/tui/period.h"
#include "client/tui/screen.h"

namespace kheat {

// Where the person is in the terminal view, and what each key does about it. No I/O.
class Navigator {
 public:
  struct Pane {
    Tab tab;
    std::unique_ptr<Screen> screen;
    bool answered = false;
    std::string failure;  // what the daemon said in place of an answer
    std::string search;
    std::string cursor_name;  // empty until the cursor is moved
    std::size_t cursor = 0;
    std::size_t top = 0;  // the first line in sight
  };

  struct Level {
    Subject subject;
    std::vector<Pane> panes;
    std::size_t current = 0;
  };

  // The line on which a time to go to is typed.
  struct TimePrompt {
    std::string text;
    std::string failure;  // why the text was last refused
  };

  enum class Outcome : std::uint8_t { redraw, ask_again, quit };

  Navigator(std::vector<Tab> tabs, v1::Filter filter, Preferences preferences, Period period);

  Outcome press(int key, Room body, WallTime now);

  Question question() const;
  // The current page less the lines that the search hides, with the cursor put in sight on it.
  Page page(Room body, WallTime now);

  const std::vector<Level>& levels() const { return levels_; }
  Pane& pane() { return levels_.back().panes[levels_.back().current]; }
  Period& period() { return period_; }
  bool typing() const { return typing_; }
  const std::optional<TimePrompt>& time_prompt() const { return time_prompt_; }
  // About the last key, until the next.
  const std::string& remark() const { return remark_; }
  bool helping() const { return helping_; }
  // "kernel only", "user only" or nothing.
  std::string_view side() const;

 private:
  enum class Side : std::uint8_t { both, kernel, user };

  bool open(Subject subject, char key = 0);
  bool switch_to(std::size_t pane);
  Outcome type(int key);
  Outcome type_time(TimePrompt& prompt, int key, WallTime now);
  bool move_cursor(int key, const Page& page, Room body);
  bool move_in_time(int key);
  bool move_between_tabs(int key, const Page& page);
  bool drill(int key, const Page& page);

  std::vector<Tab> tabs_;
  Preferences preferences_;
  Period period_;
  std::vector<Level> levels_;
  Side side_ = Side::both;
  bool typing_ = false;
  bool helping_ = false;
  std::optional<TimePrompt> time_prompt_;
  std::string remark_;
};

}  // namespace kheat
