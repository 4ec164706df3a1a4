#include "daemon/query/source/expanded_window.h"

#include <array>
#include <unordered_map>
#include <utility>
#include <vector>

#include "daemon/model/catalog_builder.h"

namespace kheat {
namespace {

// One address may be where a sample hit in one stack, and where a call returns to in another. The
// call may then be on another line or in another inlined function, so everything here is done for
// an address and its way of being on the stack.
class StackExpander {
 public:
  StackExpander(const Catalog& from, SiteTable& sites)
      : from_(from), sites_(sites), copier_(from, to_) {
    for (std::vector<StackId>& stacks : stacks_) stacks.resize(from.stacks.size());
  }

  // For a RowKey or a TableKey.
  template <typename Key>
  void expand(Key& key) {
    key.stack = stack(key.stack);
    key.thread = copier_.thread(key.thread);
    key.charged = copier_.image(key.charged);
    key.work = copier_.work(key.work);
    if constexpr (requires { key.waker; }) {
      key.waker = copier_.thread(key.waker);
      key.what = copier_.label(key.what);
      key.subject = copier_.label(key.subject);
    }
  }

  std::shared_ptr<const Catalog> finish() { return to_.finish(); }

 private:
  StackId& expanded(StackId node, bool is_return) { return stacks_.at(is_return ? 1 : 0)[node]; }

  StackId stack(StackId leaf) {
    StackId at = leaf;
    bool is_return = false;
    for (; at != kNone && expanded(at, is_return) == kNone; at = from_.stacks[at].caller) {
      pending_.emplace_back(at, is_return);
      is_return = is_called(from_, at);
    }
    StackId stack = expanded(at, is_return);
    for (; !pending_.empty(); pending_.pop_back()) {
      const auto [node, returns] = pending_.back();
      for (const FrameId frame : frames_for(from_.stacks[node].frame, returns)) {
        stack = to_.stack(stack, frame);
      }
      expanded(node, returns) = stack;
    }
    return stack;
  }

  // Outermost first.
  const std::vector<FrameId>& frames_for(FrameId id, bool is_return) {
    std::vector<FrameId>& frames = frames_[std::uint64_t{id} * 2 + (is_return ? 1 : 0)];
    if (!frames.empty()) return frames;
    if (const auto offset = SiteTable::site_of(from_, id, is_return)) {
      const Frame& frame = from_.frames[id];
      const SiteTable::Sites& known = sites_.sites_of(from_, frame.function);
      if (const auto site = known.find(*offset); site != known.end()) {
        add_frames(frame, site->second, frames);
      }
    }
    if (frames.empty()) frames.push_back(copier_.frame(id));
    return frames;
  }

  void add_frames(const Frame& frame, const SiteTable::Site& site, std::vector<FrameId>& frames) {
    const std::vector<std::string>& texts = sites_.image_of(from_, frame.function).texts;
    Function function = from_.functions[frame.function];
    function.image = copier_.image(function.image);
    function.owner = copier_.label(function.owner);
    for (const code::SourceFrame& source : site.frames) {
      if (!frames.empty()) {
        function = {.image = function.image,
                    .name = texts[source.name],
                    .offset = source.first_line,
                    .owner = function.owner,
                    .inlined = true};
      }
      function.file = source.line != 0 ? to_.label(texts[source.file]) : kNone;
      frames.push_back(to_.frame(to_.function(function), frame.offset, source.line));
    }
  }

  const Catalog& from_;
  SiteTable& sites_;
  CatalogBuilder to_;
  CatalogCopier copier_;
  std::array<std::vector<StackId>, 2> stacks_;
  std::unordered_map<std::uint64_t, std::vector<FrameId>> frames_;
  std::vector<std::pair<StackId, bool>> pending_;
};

}  // namespace

WindowPtr expanded_window(const Window& window, SiteTable& sites) {
  auto expanded = std::make_shared<Window>(window);
  StackExpander expander(*window.catalog, sites);
  for (Row& row : expanded->rows) expander.expand(row);
  for (MeasureTable& table : expanded->tables) {
    for (TableRow& row : table.rows) expander.expand(row.key);
  }
  expanded->catalog = expander.finish();
  return expanded;
}

}  // namespace kheat
