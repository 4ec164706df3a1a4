#include "client/output/source_listing.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <fstream>

#include "client/output/annotation.h"
#include "client/output/format.h"
#include "common/text.h"

namespace kheat {
namespace {

constexpr off_t kLargestSourceFile = 64 << 20;
// Lines without instructions are shown where no more than this many lie between two that have some.
constexpr std::uint32_t kLongestGapShown = 6;

std::vector<std::string> read_source_file(const std::string& path) {
  std::vector<std::string> lines;
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0 ||
      status.st_size > kLargestSourceFile) {
    return lines;
  }
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.ends_with('\r')) line.pop_back();
    lines.push_back(valid_utf8(line));
  }
  return lines;
}

struct CostedFile {
  std::vector<const v1::SourceRow*> rows;
  double cores = 0;
};

std::vector<CostedFile> files_by_cost(const v1::AnnotateAnswer& answer) {
  std::vector<CostedFile> files;
  for (const v1::SourceRow& row : answer.source()) {
    if (files.empty() || files.back().rows.back()->file() != row.file()) files.emplace_back();
    files.back().rows.push_back(&row);
    files.back().cores += row.cores();
  }
  std::stable_sort(files.begin(), files.end(),
                   [](const CostedFile& a, const CostedFile& b) { return a.cores > b.cores; });
  return files;
}

// `lines` may be empty.
std::string file_listing(const CostedFile& file, const std::vector<std::string>& lines,
                         const v1::AnnotateAnswer& answer) {
  const auto text_of = [&](std::uint32_t number) {
    return number - 1 < lines.size() ? without_tabs(lines[number - 1]) : "";
  };
  Table table({{"SHARE", Align::right},
               {"SAMPLES", Align::right},
               {"LINE", Align::right},
               {.title = "SOURCE", .shrinks = true}});
  std::uint32_t next = file.rows.front()->line();
  for (const v1::SourceRow* row : file.rows) {
    if (!lines.empty() && row->line() - next <= kLongestGapShown) {
      for (; next < row->line(); ++next) table.add({"", "", std::to_string(next), text_of(next)});
    } else if (!lines.empty()) {
      table.add({"", "", "..."});
    }
    std::string text = row->has_text() ? without_tabs(row->text()) : text_of(row->line());
    if (text.empty() && !row->inlined().empty()) text = fmt::format("(in {})", row->inlined());
    table.add({share_of_function(row->cores(), answer),
               row->samples() > 0 ? with_commas(row->samples()) : "", std::to_string(row->line()),
               std::move(text)});
    next = row->line() + 1;
  }
  return table.text();
}

}  // namespace

std::string without_tabs(std::string_view text) {
  constexpr std::size_t kTabStop = 4;
  std::string spaced;
  for (const char letter : text) {
    if (letter == '\t') {
      spaced.append(kTabStop - spaced.size() % kTabStop, ' ');
    } else {
      spaced += letter;
    }
  }
  return spaced;
}

const std::vector<std::string>& SourceFiles::lines(const std::string& path) {
  const auto [entry, is_new] = files_.try_emplace(path);
  std::vector<std::string>& found = entry->second;
  if (!is_new) return found;
  const std::string rooted = '/' + path;
  for (std::size_t at = 0; at != std::string::npos; at = rooted.find('/', at + 1)) {
    for (const std::string& folder : folders_) {
      if (found.empty()) found = read_source_file(folder + rooted.substr(at));
    }
  }
  if (found.empty()) found = read_source_file(path);
  return found;
}

void add_source_text(v1::AnnotateAnswer& answer, SourceFiles& files) {
  for (v1::SourceRow& row : *answer.mutable_source()) {
    if (row.has_text()) continue;
    const std::vector<std::string>& lines = files.lines(row.file());
    if (row.line() - 1 < lines.size()) row.set_text(lines[row.line() - 1]);
  }
}

std::string source_text(const v1::AnnotateAnswer& answer, SourceFiles& files, bool all) {
  std::string text;
  bool missing = false;
  for (const CostedFile& file : files_by_cost(answer)) {
    if (file.cores == 0 && !all && !text.empty()) break;
    const std::string& path = file.rows.front()->file();
    // BTF has the text that was compiled, and the file may have changed since.
    const bool is_kept = std::any_of(file.rows.begin(), file.rows.end(),
                                     [](const v1::SourceRow* row) { return row->has_text(); });
    const std::vector<std::string> none;
    const std::vector<std::string>& lines = is_kept ? none : files.lines(path);
    const bool is_missing = !is_kept && lines.empty();
    missing = missing || is_missing;
    text += fmt::format("{}{}{}\n{}", text.empty() ? "" : "\n", printable(path),
                        is_missing ? " (not found)" : "", file_listing(file, lines, answer));
  }
  std::uint64_t unplaced = answer.self();
  for (const v1::SourceRow& row : answer.source()) unplaced -= row.samples();
  if (unplaced > 0) text += fmt::format("Without a line: {}.\n", count_of(unplaced, "sample"));
  if (missing) text += "Give the folder that holds the source with --source-dir.\n";
  return text;
}

}  // namespace kheat
