#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "client/connection/connection.h"
#include "client/output/coverage.h"
#include "client/output/table.h"
#include "client/output/topics.h"
#include "common/source_place.h"
#include "common/time.h"
#include "kheat/v1/common.pb.h"

// The terminal view is a stack of subjects, each with a row of tabs. screens/tabs.cpp lists them.
// Screens do no I/O: they say what to ask, and lay out the answers as lines.
namespace kheat {

// What a level of the view is about. Enter goes from a line to its subject.
struct Subject {
  enum class Kind : std::uint8_t { machine, module, task, cpu, function, other };

  Kind kind = Kind::machine;
  std::string title;
  v1::Filter filter;
  // A function: "kind:module:function". Other: whatever its screens go by, such as "alert 7".
  std::string name;
  std::string module;   // a function's, as "kind:name"
  std::string builtin;  // the same, if it has one
  // The title of the tab that it opens on, or else what that tab groups by. Both are mostly empty.
  std::string tab;
  std::string by;
};

// The name of the subject that lists the findings of `kheat why`.
inline constexpr std::string_view kWhySubject = "why";

// What the person is looking at, for a screen to ask about.
struct Question {
  v1::Range range;
  v1::Filter filter;
  std::string search;  // lines are matched against it anyway, but a daemon can look past a limit
};

struct Exchange {
  std::shared_ptr<const Message> request;
  Message* answer = nullptr;  // in the screen
  // The screen does not wait for it. If it fails, its answer is empty, and if it is slow, it is
  // asked less often.
  bool optional = false;
};

enum class Style : std::uint8_t { plain, faint, heading, warm, hot, alarm, bar, selected };

struct Line {
  std::string text;  // printable
  Style style = Style::plain;
  // What a search looks at, and what keeps the cursor on the line when the order changes. The
  // cursor skips a line without one.
  std::string name;
  std::function<Subject()> opens;  // may refer to the screen's answers
};

struct Page {
  std::string titles;  // stay on top while the lines scroll
  std::vector<Line> lines;
  const v1::Coverage* coverage = nullptr;
  Topics topics;
  std::string if_empty;
  int start_at = -1;  // the line that the cursor starts on; by default the first
};

struct Room {
  std::size_t width = 80;
  std::size_t height = 24;
};

class Screen {
 public:
  virtual ~Screen() = default;

  // Called about once a second, and whenever the question changes.
  virtual std::vector<Exchange> ask(const Question& question) = 0;
  // Called only once all the answers have come that are not optional.
  virtual Page page(Room room, WallTime now) const = 0;
  // A key that the view has no use for. True if the screen wants to ask again.
  virtual bool press(int /*key*/) { return false; }
};

// How the view was started, or a subject opened.
struct Preferences {
  std::string by;  // as in `top --by`
  std::string sort;
};

// Null if the tab has nothing to say about this subject.
using MakeScreen = std::unique_ptr<Screen>(const Subject&, const Preferences&);

struct Tab {
  std::string title;
  MakeScreen* make = nullptr;
  char key = 0;  // opens the subject under the cursor on this tab
};

// A request with the question's range and filter.
template <typename Request>
std::shared_ptr<Request> request_for(const Question& question) {
  auto request = std::make_shared<Request>();
  *request->mutable_range() = question.range;
  *request->mutable_filter() = question.filter;
  return request;
}

// The table's titles, and a plain line for each row, named by its text.
Page page_of(const Table& table, std::size_t width);

// A line for each line of the text.
Page page_of(const std::string& text);

// Ends a page with how many lines a screen's limit left out, and what finds them.
void note_omitted(Page& page, std::uint64_t omitted, std::string_view noun,
                  std::string_view remedy);

// The style of a line that stands for this share of what is shown.
Style heat_of(double share);

// Narrows a filter to one module, given as "kind:name".
Subject module_subject(const std::string& module, v1::Filter filter);
// For a row of top or of a tree.
template <typename Row>
Subject function_subject(const Row& row, v1::Filter filter) {
  // A script's kind is its language, and its module is user code.
  const std::string module =
      (is_script_kind(row.kind()) ? "user" : row.kind()) + ':' + row.module();
  const std::string name = name_with_place(row.name(), row.file(), row.first_line());
  return {Subject::Kind::function, name,   std::move(filter),
          module + ':' + name,     module, row.has_builtin() ? "builtin:" + row.builtin() : ""};
}

}  // namespace kheat
