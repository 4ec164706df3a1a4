// The tabs that show call trees: of a subject's samples, and above and below one function.

#include "client/output/coverage.h"
#include "client/output/format.h"
#include "client/output/profile_tables.h"
#include "client/output/topics.h"
#include "client/tui/screens/tabs.h"

namespace kheat {
namespace {

constexpr std::uint32_t kScreenTreeNodes = 200;

class TreeScreen : public Screen {
 public:
  // At most one is set.
  TreeScreen(std::string callers_of, std::string callees_of)
      : callers_of_(std::move(callers_of)), callees_of_(std::move(callees_of)) {}

  std::vector<Exchange> ask(const Question& question) override {
    filter_ = question.filter;
    const auto request = request_for<v1::TreeRequest>(question);
    request->set_callers(callers_of_);
    request->set_callees(callees_of_);
    request->set_limit(kScreenTreeNodes);
    return {{request, &answer_}};
  }

  Page page(Room room, WallTime /*now*/) const override {
    Page page = page_of(tree_table(answer_), room.width);
    page.coverage = &answer_.coverage();
    page.topics = topics_of(answer_, filter_);
    page.if_empty = nothing_matched(answer_.coverage());
    const bool of_a_function = !callers_of_.empty() || !callees_of_.empty();
    for (std::size_t i = 0; i < page.lines.size(); ++i) {
      const v1::TreeNode& node = answer_.rows(static_cast<int>(i));
      Line& line = page.lines[i];
      line.name = name_with_place(node) + ' ' + node.module();
      line.style = heat_of(node.self_cores() / answer_.coverage().busy_cores());
      // Enter on the function itself goes on to its next tab.
      if (of_a_function && !node.has_parent()) continue;
      line.opens = [this, &node] { return function_subject(node, filter_); };
    }
    note_omitted(page, answer_.omitted(), "lighter row", "kheat tree --limit shows more");
    for (Line& line :
         page_of(script_lines_section(answer_.script_lines(), answer_.coverage())).lines) {
      page.lines.push_back({cut_to(line.text, room.width, room.width / 2)});
    }
    return page;
  }

 private:
  std::string callers_of_;
  std::string callees_of_;
  v1::Filter filter_;
  v1::TreeAnswer answer_;
};

}  // namespace

std::unique_ptr<Screen> make_tree(const Subject& subject, const Preferences& /*chosen*/) {
  const bool fits = subject.kind != Subject::Kind::function && subject.kind != Subject::Kind::other;
  return fits ? std::make_unique<TreeScreen>("", "") : nullptr;
}

std::unique_ptr<Screen> make_callers(const Subject& subject, const Preferences& /*chosen*/) {
  if (subject.kind != Subject::Kind::function) return nullptr;
  return std::make_unique<TreeScreen>(subject.name, "");
}

std::unique_ptr<Screen> make_callees(const Subject& subject, const Preferences& /*chosen*/) {
  if (subject.kind != Subject::Kind::function) return nullptr;
  return std::make_unique<TreeScreen>("", subject.name);
}

}  // namespace kheat
