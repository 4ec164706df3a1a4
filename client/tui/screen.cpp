#include "client/tui/screen.h"

#include <fmt/format.h>

#include "client/output/format.h"
#include "common/glob.h"
#include "common/text.h"

namespace kheat {

Page page_of(const Table& table, std::size_t width) {
  Page page;
  const std::vector<std::string> lines = table.lines(width);
  page.titles = lines.front();
  for (std::size_t i = 1; i < lines.size(); ++i) page.lines.push_back({lines[i], {}, lines[i]});
  return page;
}

Page page_of(const std::string& text) {
  Page page;
  for (const std::string_view line : split(text, '\n')) {
    page.lines.push_back({printable(line), {}, printable(line)});
  }
  while (!page.lines.empty() && page.lines.back().text.empty()) page.lines.pop_back();
  return page;
}

void note_omitted(Page& page, std::uint64_t omitted, std::string_view noun,
                  std::string_view remedy) {
  if (omitted == 0) return;
  page.lines.push_back({fmt::format("{}: {}.", count_of(omitted, noun), remedy), Style::faint});
}

Style heat_of(double share) {
  if (share >= 0.2) return Style::hot;
  return share >= 0.05 ? Style::warm : Style::plain;
}

Subject module_subject(const std::string& module, v1::Filter filter) {
  filter.clear_modules();
  filter.add_modules(literal_glob(module));
  return {Subject::Kind::module, module.substr(module.find(':') + 1), std::move(filter), module};
}

}  // namespace kheat
