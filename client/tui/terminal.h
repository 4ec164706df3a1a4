#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/tui/keys.h"
#include "client/tui/screen.h"

namespace kheat {

struct Span {
  std::string text;  // printable
  Style style = Style::plain;
};

// One row of the terminal. The last span's style runs to the right edge.
using Spans = std::vector<Span>;

// The whole terminal, for as long as this lives. It is put back as it was on destruction, on a
// crash, and while kheat is suspended. The only user of ncurses. One at a time.
class Terminal {
 public:
  // Whether standard input and output are a terminal that can show a full-screen view.
  static bool usable();

  Terminal();
  ~Terminal();
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;

  // Takes note of a new size, too.
  Room room();
  void draw(const std::vector<Spans>& rows);
  // Makes the next draw() write everything, and not only what has changed.
  void forget();

  // A byte, or one of keys.h. Never waits.
  std::optional<int> read_key();
  bool hung_up() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kheat
