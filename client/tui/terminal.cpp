#include "client/tui/terminal.h"

// Without this, ncurses makes macros of words such as erase and move.
#define NCURSES_NOMACROS
#include <curses.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <map>

#include "client/output/format.h"
#include "common/error.h"

// <term.h> declares this too, among hundreds of macros with names such as `lines` and `tab`.
extern "C" int setupterm(const char* name, int descriptor, int* error);

namespace kheat {
namespace {

constexpr std::array kFatalSignals{SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};

// What a crash needs to put the terminal back, with only the calls that a handler may make.
struct Restoration {
  termios modes{};
  std::array<char, 256> sequence{};
  std::size_t length = 0;
};
Restoration restoration;

void restore_and_die(int signal) {
  [[maybe_unused]] const ssize_t written =
      write(STDOUT_FILENO, restoration.sequence.data(), restoration.length);
  tcsetattr(STDIN_FILENO, TCSANOW, &restoration.modes);
  (void)std::signal(signal, SIG_DFL);
  (void)std::raise(signal);
}

std::string capability(const char* name) {
  const char* value = tigetstr(name);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): that is how terminfo says "no such capability"
  return value == nullptr || value == reinterpret_cast<const char*>(-1) ? "" : value;
}

bool wants_colour() {
  const char* refusal = std::getenv("NO_COLOR");
  return (refusal == nullptr || *refusal == '\0') && has_colors();
}

std::map<Style, int> choose_attributes() {
  std::map<Style, int> attributes{{Style::plain, A_NORMAL}, {Style::faint, A_DIM},
                                  {Style::heading, A_BOLD}, {Style::warm, A_NORMAL},
                                  {Style::hot, A_BOLD},     {Style::alarm, A_BOLD | A_REVERSE},
                                  {Style::bar, A_REVERSE},  {Style::selected, A_REVERSE}};
  if (!wants_colour()) return attributes;
  start_color();
  const short own = use_default_colors() == OK ? -1 : COLOR_BLACK;
  short pair = 0;
  const auto colour = [&](Style style, short ink, short paper, int others) {
    init_pair(++pair, ink, paper);
    attributes[style] = COLOR_PAIR(pair) | others;
  };
  colour(Style::warm, COLOR_YELLOW, own, A_NORMAL);
  colour(Style::hot, COLOR_RED, own, A_BOLD);
  colour(Style::alarm, COLOR_WHITE, COLOR_RED, A_BOLD);
  colour(Style::bar, COLOR_WHITE, COLOR_BLUE, A_BOLD);
  colour(Style::selected, COLOR_BLACK, COLOR_CYAN, A_NORMAL);
  return attributes;
}

// One question mark for each character that the terminal could not show.
std::string only_ascii(const std::string& text) {
  std::string plain;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < 0x80 || byte >= 0xc0) plain += byte < 0x80 ? c : '?';
  }
  return plain;
}

}  // namespace

struct Terminal::State {
  SCREEN* screen = nullptr;
  std::map<Style, int> attributes;
};

bool Terminal::usable() {
  int error = 0;
  return isatty(STDIN_FILENO) == 1 && isatty(STDOUT_FILENO) == 1 &&
         setupterm(nullptr, STDOUT_FILENO, &error) == OK && !capability("cup").empty();
}

Terminal::Terminal() : state_(std::make_unique<State>()) {
  tcgetattr(STDIN_FILENO, &restoration.modes);
  state_->screen = newterm(nullptr, stdout, stdin);
  if (state_->screen == nullptr) {
    throw Error("cannot take over the terminal", "", "check TERM, or use --plain");
  }
  const std::string sequence =
      capability("sgr0") + capability("cnorm") + capability("rmkx") + capability("rmcup");
  restoration.length = sequence.copy(restoration.sequence.data(), restoration.sequence.size());
  for (const int signal : kFatalSignals) (void)std::signal(signal, restore_and_die);

  cbreak();
  noecho();
  curs_set(0);
  keypad(stdscr, true);
  nodelay(stdscr, true);
  set_escdelay(25);
  state_->attributes = choose_attributes();
}

Terminal::~Terminal() {
  endwin();
  delscreen(state_->screen);
  for (const int signal : kFatalSignals) (void)std::signal(signal, SIG_DFL);
}

Room Terminal::room() {
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 0 && size.ws_col > 0 &&
      is_term_resized(size.ws_row, size.ws_col)) {
    resizeterm(size.ws_row, size.ws_col);
  }
  return {static_cast<std::size_t>(getmaxx(stdscr)), static_cast<std::size_t>(getmaxy(stdscr))};
}

void Terminal::draw(const std::vector<Spans>& rows) {
  werase(stdscr);
  for (int y = 0; y < std::min(static_cast<int>(rows.size()), getmaxy(stdscr)); ++y) {
    wmove(stdscr, y, 0);
    auto left = static_cast<std::size_t>(getmaxx(stdscr));
    for (const Span& span : rows[static_cast<std::size_t>(y)]) {
      const std::string text = cut_to(unicode_locale() ? span.text : only_ascii(span.text), left);
      wattrset(stdscr, state_->attributes[span.style]);
      waddstr(stdscr, text.c_str());
      left -= display_width(text);
    }
    waddstr(stdscr, std::string(left, ' ').c_str());
    wattrset(stdscr, A_NORMAL);
  }
  wrefresh(stdscr);
}

void Terminal::forget() { clearok(stdscr, true); }

std::optional<int> Terminal::read_key() {
  static const std::map<int, int> named{
      {KEY_UP, keys::kUp},        {KEY_DOWN, keys::kDown},
      {KEY_LEFT, keys::kLeft},    {KEY_RIGHT, keys::kRight},
      {KEY_PPAGE, keys::kPageUp}, {KEY_NPAGE, keys::kPageDown},
      {KEY_HOME, keys::kHome},    {KEY_END, keys::kEnd},
      {KEY_BTAB, keys::kBackTab}, {KEY_F(1), keys::kF1},
      {KEY_ENTER, keys::kEnter},  {'\r', keys::kEnter},
      {'\b', keys::kBackspace},   {KEY_BACKSPACE, keys::kBackspace}};
  for (int key = 0; (key = wgetch(stdscr)) != ERR;) {
    const auto known = named.find(key);
    if (known != named.end()) return known->second;
    if (key < KEY_CODE_YES) return key;
  }
  return std::nullopt;
}

bool Terminal::hung_up() const {
  termios modes{};
  return tcgetattr(STDIN_FILENO, &modes) != 0;
}

}  // namespace kheat
