#include "daemon/query/folded.h"

#include <algorithm>

#include "common/error.h"
#include "common/text.h"

namespace kheat {
namespace {

constexpr std::size_t kLargestFoldedText = 256'000'000;

// The format has no way to quote its separator, or a line's end.
std::string folded_name(const std::string& name) {
  std::string text = printable(name);
  std::replace(text.begin(), text.end(), ';', ':');
  return text;
}

}  // namespace

void FoldedStacks::enter(const Catalog& catalog) {
  catalog_ = &catalog;
  names_.enter(catalog);
  tree_.enter(catalog);
  by_thread_.assign(catalog.threads.size(), kNone);
}

void FoldedStacks::add(ThreadId thread, StackId stack, std::uint64_t count) {
  std::uint32_t& name = by_thread_[thread];
  if (name == kNone) {
    const auto next = static_cast<std::uint32_t>(thread_names_.size() + 1);
    name =
        thread_names_.try_emplace(folded_name(thread_title(*catalog_, thread)), next).first->second;
  }
  const NodeId node = tree_.node_of(stack, names_);
  std::uint32_t& index = line_index_(name, node);
  if (index == 0) {
    lines_.push_back({name, node});
    index = static_cast<std::uint32_t>(lines_.size());
  }
  lines_[index - 1].count += count;
}

std::string FoldedStacks::text() const {
  std::vector<const std::string*> threads(thread_names_.size() + 1);
  for (const auto& [name, number] : thread_names_) threads[number] = &name;
  std::vector<std::string> frames;
  for (const Symbol& symbol : names_.symbols()) {
    const bool kernel = names_.modules()[symbol.module].kernel;
    frames.push_back(';' + folded_name(symbol.name) + (kernel ? "_[k]" : ""));
  }

  // Functions of one name in different modules read the same here, so their lines merge.
  std::map<std::string, std::uint64_t> counts;
  std::size_t size = 0;
  std::vector<SymbolId> path;
  for (const Line& line : lines_) {
    path.clear();
    for (NodeId at = line.node; at != kNone; at = tree_.nodes()[at].parent) {
      path.push_back(tree_.nodes()[at].symbol);
    }
    std::string stack = *threads[line.thread_name];
    for (auto at = path.rbegin(); at != path.rend(); ++at) stack += frames[*at];
    size += stack.size();
    if (size > kLargestFoldedText) {
      throw Error("the folded stacks are too large", "they come to more than 256 MB",
                  "narrow the range, add a filter, or use --format pprof");
    }
    counts[std::move(stack)] += line.count;
  }

  std::string text;
  while (!counts.empty()) {
    const auto line = counts.extract(counts.begin());
    text.append(line.key()).append(" ").append(std::to_string(line.mapped())).append("\n");
  }
  return text;
}

}  // namespace kheat
