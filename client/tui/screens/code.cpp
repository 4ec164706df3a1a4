// The tab that shows a function's instructions, or a script function's lines.

#include "client/output/annotation.h"
#include "client/output/script_listing.h"
#include "client/output/topics.h"
#include "client/tui/screens/tabs.h"

namespace kheat {
namespace {

constexpr std::uint32_t kScreenInstructions = 2000;

class CodeScreen : public Screen {
 public:
  explicit CodeScreen(std::string function) : function_(std::move(function)) {}

  std::vector<Exchange> ask(const Question& question) override {
    const auto request = request_for<v1::AnnotateRequest>(question);
    request->set_function(function_);
    request->set_limit(kScreenInstructions);
    return {{request, &answer_}};
  }

  Page page(Room room, WallTime /*now*/) const override {
    if (is_script(answer_)) return script_page(room);
    Page page = page_of(instructions_table(answer_), room.width);
    page.coverage = &answer_.coverage();
    page.topics.kernel_code = is_kernel_kind(answer_.kind());
    page.if_empty = "The function is on the stack, but was never the one running.";
    double most = 0;
    for (std::size_t i = 0; i < page.lines.size(); ++i) {
      const v1::InstructionRow& row = answer_.rows(static_cast<int>(i));
      page.lines[i].name = std::to_string(row.offset()) + ' ' + row.instruction();
      page.lines[i].style = heat_of(row.cores() / answer_.self_cores());
      if (row.cores() <= most) continue;
      most = row.cores();
      page.start_at = static_cast<int>(i);
    }
    if (answer_.versions_size() > 1) add_version_titles(page);
    note_omitted(page, answer_.omitted(), "colder instruction",
                 "kheat annotate --limit 0 shows all");
    for (Line& note : page_of(annotation_notes(answer_)).lines) {
      page.lines.push_back({std::move(note.text), Style::faint});
    }
    return page;
  }

 private:
  Page script_page(Room room) const {
    Page page = page_of(script_lines_table(answer_), room.width);
    page.coverage = &answer_.coverage();
    page.if_empty = "The lines of its samples are not known.";
    double most = 0;
    for (std::size_t i = 0; i < page.lines.size(); ++i) {
      const v1::SourceRow& row = answer_.source(static_cast<int>(i));
      page.lines[i].name = std::to_string(row.line());
      page.lines[i].style = heat_of(row.charged_cores() / answer_.charged_cores());
      if (row.charged_cores() <= most) continue;
      most = row.charged_cores();
      page.start_at = static_cast<int>(i);
    }
    if (!page.lines.empty()) {
      page.lines.push_back({"kheat annotate shows these lines with their text.", Style::faint});
    }
    return page;
  }

  // Inserts from the end, so that earlier rows keep their indexes.
  void add_version_titles(Page& page) const {
    for (int i = answer_.rows_size(); i-- > 0;) {
      const std::uint32_t version = answer_.rows(i).version();
      if (i > 0 && answer_.rows(i - 1).version() == version) continue;
      page.lines.insert(page.lines.begin() + i,
                        {version_title(answer_, static_cast<int>(version)), Style::heading});
      if (page.start_at >= i) ++page.start_at;
    }
  }

  std::string function_;
  v1::AnnotateAnswer answer_;
};

}  // namespace

std::unique_ptr<Screen> make_code(const Subject& subject, const Preferences& /*chosen*/) {
  if (subject.kind != Subject::Kind::function) return nullptr;
  return std::make_unique<CodeScreen>(subject.name);
}

}  // namespace kheat
