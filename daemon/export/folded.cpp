#include <algorithm>
#include <map>
#include <utility>

#include "common/error.h"
#include "common/source_place.h"
#include "common/text.h"
#include "daemon/export/export.h"
#include "daemon/export/period_counter.h"
#include "daemon/export/stack_heads.h"
#include "daemon/query/engine/call_tree.h"
#include "daemon/query/engine/row_source.h"
#include "daemon/query/engine/scan.h"

namespace kheat {
namespace {

constexpr std::size_t kLargestFoldedText = 64'000'000;
// Stacks are merged as a tree until it has this many nodes, and then as text.
constexpr std::size_t kNodesPerBatch = 100'000;

// The format has no way to quote its separator, or a line's end.
std::string folded_name(const std::string& name) {
  std::string text = printable(name);
  std::replace(text.begin(), text.end(), ';', ':');
  return text;
}

// Collects "thread name;root;...;leaf count" lines. With a grouping, a line starts with its group.
class FoldedStacks : public RowSink {
 public:
  explicit FoldedStacks(StackHeads& heads) : heads_(heads) {}

  bool shows_subsystems() const override { return heads_.shows_subsystems(); }

  HostSum sums_hosts(const Measure& /*measure*/) const override { return HostSum::amounts; }
  void enter_host(const ScannedHost& host) override { heads_.enter_host(host.name); }

  void enter(const Catalog& catalog) override {
    names_.enter(catalog);
    tree_.enter(catalog);
    heads_.enter(catalog);
  }

  void add(const WindowRows& window, std::span<const Row> rows) override {
    frequency_ = std::max(frequency_, window.frequency);
    for (const Row& row : rows) {
      const std::uint32_t head = heads_.head_of(row);
      const NodeId node = tree_.node_of(row.stack, names_);
      std::uint32_t& index = line_index_(head, node);
      if (index == 0) {
        lines_.push_back({head, node});
        index = static_cast<std::uint32_t>(lines_.size());
      }
      lines_[index - 1].weight += row.weight;
      samples_ += row.weight.samples;
      if (tree_.nodes().size() > kNodesPerBatch) spell_out();
    }
  }

  std::uint64_t samples() const { return samples_; }

  // Call it once.
  std::string text(const Measure& measure) {
    spell_out();
    std::string text;
    text.reserve(size_ + 8 * stacks_.size());
    // CPU time is in periods of the highest rate, so that a sample of cpu-clock at that rate is 1.
    // With frequency = "auto" that is always its full rate, so two exports can be compared.
    PeriodCounter periods(frequency_);
    while (!stacks_.empty()) {
      const auto stack = stacks_.extract(stacks_.begin());
      std::int64_t count = stack.mapped().value;
      if (measure == kCpuTime) {
        // The lines under one frame are neighbours, so each frame's width is right to within 1.
        count = periods.count(count);
        if (count == 0) continue;
      } else if (measure.is_time()) {
        count /= 1000;
      }
      text.append(stack.key()).append(" ").append(std::to_string(count)).append("\n");
    }
    return text;
  }

 private:
  struct Line {
    std::uint32_t head = 0;
    NodeId node = kNone;
    Weight weight;
  };

  // Functions of one name in different modules read the same here, so their lines merge.
  void spell_out() {
    for (std::size_t id = frames_.size(); id < names_.symbols().size(); ++id) {
      const bool kernel = names_.module_at(id).kernel;
      const Symbol& symbol = names_.symbols()[id];
      const std::string name = name_with_place(symbol.name, symbol.place.file, symbol.place.line);
      frames_.push_back(';' + folded_name(name) + (kernel ? "_[k]" : ""));
    }
    std::vector<SymbolId> path;
    std::string stack;
    for (const Line& line : std::exchange(lines_, {})) {
      path.clear();
      for (NodeId at = line.node; at != kNone; at = tree_.nodes()[at].parent) {
        path.push_back(tree_.nodes()[at].symbol);
      }
      stack = folded_name(heads_.text(line.head));
      for (auto at = path.rbegin(); at != path.rend(); ++at) stack += frames_[*at];
      const auto [entry, added] = stacks_.try_emplace(stack);
      entry->second += line.weight;
      size_ += added ? stack.size() : 0;
      if (size_ > kLargestFoldedText) {
        throw Error("the folded stacks are too large", "they come to more than 64 MB",
                    "narrow the range, add a filter, or use --format pprof");
      }
    }
    tree_.clear();
    line_index_.clear();
  }

  StackHeads& heads_;
  NameTable names_;
  CallTree tree_;
  PairIndex line_index_;
  std::vector<Line> lines_;
  std::vector<std::string> frames_;  // by symbol
  std::map<std::string, Weight> stacks_;
  std::size_t size_ = 0;  // of their text
  std::uint64_t samples_ = 0;
  std::uint32_t frequency_ = 1;
};

}  // namespace

v1::ExportAnswer export_folded(v1::Filter filter, const QueryInput& input, std::string_view by) {
  StackHeads heads(by, filter, input);
  FoldedStacks stacks(heads);
  v1::ExportAnswer answer;
  *answer.mutable_coverage() = scan_rows(input, filter, heads.needs(), stacks);
  answer.set_matched(stacks.samples());
  answer.set_content(stacks.text(measure_of(input, filter)));
  return answer;
}

}  // namespace kheat
