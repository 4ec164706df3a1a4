#include "daemon/store/format/catalog_codec.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "daemon/store/archive.h"
#include "daemon/store/format/block.h"
#include "daemon/store/format/limits.h"

namespace kheat {
namespace {

enum CatalogColumn : std::size_t {
  kTableSizes,
  kLabelText,
  kImageFields,
  kFunctionNames,
  kFunctionImages,
  kFunctionPlaces,
  kFunctionCode,
  kFrameCounts,
  kFrameOffsets,
  kNodeReturns,
  kNodeFunctions,
  kNodeFrames,
  kThreadIds,
  kThreadLabels,
};
static_assert(kThreadLabels + 1 == kCatalogColumns);

using IdTable = std::vector<std::uint32_t>;

// Sets to 1 the id of everything that the windows use.
StoredIds mark_used(const Catalog& catalog, std::span<const Window> windows) {
  StoredIds used{IdTable(catalog.images.size()),  IdTable(catalog.functions.size()),
                 IdTable(catalog.frames.size()),  IdTable(catalog.stacks.size()),
                 IdTable(catalog.threads.size()), IdTable(catalog.labels.size())};
  for (const Window& window : windows) {
    for (const Row& row : window.rows) {
      used.stacks[row.stack] = used.threads[row.thread] = used.images[row.charged] = 1;
    }
    for (const TimedTable& table : window.traces) {
      for (const TimedRow& row : table.rows) {
        const TimedKey& key = row.key;
        used.labels[key.what] = used.labels[key.subject] = used.stacks[key.stack] = 1;
        used.threads[key.thread] = used.threads[key.waker] = used.images[key.charged] = 1;
      }
    }
  }
  for (std::size_t id = catalog.stacks.size() - 1; id > 0; --id) {
    if (used.stacks[id] == 0) continue;
    const StackNode& node = catalog.stacks[id];
    const FunctionId function = catalog.frames[node.frame].function;
    used.stacks[node.caller] = used.frames[node.frame] = used.functions[function] = 1;
    used.images[catalog.functions[function].image] = 1;
  }
  for (std::size_t id = 1; id < catalog.threads.size(); ++id) {
    if (used.threads[id] == 0) continue;
    const Thread& thread = catalog.threads[id];
    used.labels[thread.process_name] = used.labels[thread.name] = used.labels[thread.cgroup] = 1;
  }
  return used;
}

// Numbers the marked entries from 1 in the order of their keys, and returns them in that order.
template <typename KeyOf>
IdTable renumber(IdTable& ids, std::size_t limit, ColumnWriter& sizes, KeyOf key_of) {
  std::vector<std::pair<decltype(key_of(0)), std::uint32_t>> keyed;
  ids[kNone] = kNone;
  for (std::uint32_t id = 1; id < ids.size(); ++id) {
    if (ids[id] != 0) keyed.emplace_back(key_of(id), id);
  }
  if (keyed.size() > limit) throw BlockTooLarge();
  std::sort(keyed.begin(), keyed.end());
  IdTable order;
  order.reserve(keyed.size());
  for (const auto& entry : keyed) {
    order.push_back(entry.second);
    ids[entry.second] = static_cast<std::uint32_t>(order.size());
  }
  sizes.number(order.size());
  return order;
}

class CatalogEncoder {
 public:
  CatalogEncoder(const Catalog& catalog, StoredIds& ids, std::span<ColumnWriter> columns)
      : catalog_(catalog), ids_(ids), out_(columns) {}

  void labels() {
    const auto text = [&](LabelId id) { return std::string_view(catalog_.labels[id]); };
    for (const LabelId id : renumber(ids_.labels, limits::kLabels, out_[kTableSizes], text)) {
      out_[kLabelText].text(text(id));
    }
  }

  void images() {
    ColumnWriter& out = out_[kImageFields];
    const auto as_is = [](ImageId id) { return id; };
    for (const ImageId id : renumber(ids_.images, limits::kImages, out_[kTableSizes], as_is)) {
      const Image& image = catalog_.images[id];
      out.number(static_cast<std::uint64_t>(image.kind));
      out.number(image.kernel ? 1 : 0);
      out.text(image.name);
      out.text(image.build_id);
      out.text(image.path);
    }
  }

  // In address order: offsets become small steps, and neighbours have similar names.
  void functions() {
    const auto place = [&](FunctionId id) {
      return std::pair(ids_.images[catalog_.functions[id].image], catalog_.functions[id].offset);
    };
    ImageId image = kNone;
    std::uint64_t end = 0;
    for (const auto id : renumber(ids_.functions, limits::kFunctions, out_[kTableSizes], place)) {
      const Function& function = catalog_.functions[id];
      out_[kFunctionNames].text(function.name);
      out_[kFunctionImages].number(ids_.images[function.image] - image);
      out_[kFunctionPlaces].near(function.offset, end);
      out_[kFunctionPlaces].number(function.size);
      out_[kFunctionCode].number(function.code);
      if (function.code != 0) ids_.blobs.push_back(function.code);
      image = ids_.images[function.image];
      end = function.offset + function.size;
      first_frame_.push_back(kNone);
    }
  }

  // Function by function, so that a stack node can name a frame by its rank in its function.
  void frames() {
    const auto place = [&](FrameId id) {
      const Frame& frame = catalog_.frames[id];
      const std::uint64_t start = catalog_.functions[frame.function].offset;
      return std::pair(ids_.functions[frame.function],
                       frame.offset == kAnyOffset ? 0 : zigzag(frame.offset, start) + 1);
    };
    IdTable counts(first_frame_.size());
    std::uint64_t previous = 0;
    for (const FrameId id : renumber(ids_.frames, limits::kFrames, out_[kTableSizes], place)) {
      const auto [function, code] = place(id);
      if (counts[function]++ == 0) {
        first_frame_[function] = ids_.frames[id];
        previous = 0;
      }
      out_[kFrameOffsets].number(code - std::exchange(previous, code));
    }
    for (const std::uint32_t count : counts) out_[kFrameCounts].number(count);
  }

  // Depth first, so a node's caller is a few returns from the node before it. A call site nearly
  // always calls what it called last time, which is written as 0.
  void stacks() {
    const IdTable order = number_depth_first();
    out_[kTableSizes].number(order.size());
    IdTable last_callee(catalog_.frames.size());
    IdTable path{kNone};
    for (const StackId id : order) {
      const StackNode& node = catalog_.stacks[id];
      const std::size_t depth = path.size();
      while (path.back() != node.caller) path.pop_back();
      out_[kNodeReturns].number(depth - path.size());
      path.push_back(id);
      if (path.size() > limits::kStackDepth) throw BlockTooLarge();

      const FunctionId function = ids_.functions[catalog_.frames[node.frame].function];
      FunctionId& expected = last_callee[catalog_.stacks[node.caller].frame];
      out_[kNodeFunctions].number(function == expected ? 0 : function + 1);
      expected = function;
      // The empty frame is rank 0 of the empty function, ahead of that function's stored frames.
      out_[kNodeFrames].number(ids_.frames[node.frame] -
                               (function == kNone ? kNone : first_frame_[function]));
    }
  }

  void threads() {
    const auto identity = [&](ThreadId id) {
      const Thread& thread = catalog_.threads[id];
      return std::tuple(ids_.labels[thread.process_name], thread.pid, thread.tid);
    };
    Thread last;
    for (const auto id : renumber(ids_.threads, limits::kThreads, out_[kTableSizes], identity)) {
      const Thread& thread = catalog_.threads[id];
      out_[kThreadIds].near(thread.pid, last.pid);
      out_[kThreadIds].near(thread.tid, last.tid);
      out_[kThreadLabels].near(ids_.labels[thread.process_name], ids_.labels[last.process_name]);
      out_[kThreadLabels].near(ids_.labels[thread.name], ids_.labels[last.name]);
      out_[kThreadLabels].near(ids_.labels[thread.cgroup], ids_.labels[last.cgroup]);
      last = thread;
    }
  }

 private:
  IdTable number_depth_first() {
    IdTable& ids = ids_.stacks;
    IdTable subtree = ids;
    subtree[kNone] = 0;
    for (std::size_t id = ids.size() - 1; id > 0; --id) {
      subtree[catalog_.stacks[id].caller] += subtree[id];
    }
    if (subtree[kNone] > limits::kStackNodes) throw BlockTooLarge();
    IdTable order(subtree[kNone]);
    // Once a node has its number, its entry holds the number for its next callee instead.
    IdTable& next = subtree;
    next[kNone] = 1;
    ids[kNone] = kNone;
    for (StackId id = 1; id < ids.size(); ++id) {
      if (ids[id] == 0) continue;
      std::uint32_t& number = next[catalog_.stacks[id].caller];
      ids[id] = number;
      order[number - 1] = id;
      number += subtree[id];
      next[id] = ids[id] + 1;
    }
    return order;
  }

  const Catalog& catalog_;
  StoredIds& ids_;
  std::span<ColumnWriter> out_;
  IdTable first_frame_{kNone};  // by stored function id
};

class CatalogDecoder {
 public:
  CatalogDecoder(std::span<ColumnReader> columns, Catalog& catalog)
      : in_(columns), catalog_(catalog) {}

  void labels() {
    for (std::string& label : grow(catalog_.labels, kLabelText, limits::kLabels)) {
      label = in_[kLabelText].text();
    }
  }

  void images() {
    ColumnReader& in = in_[kImageFields];
    for (Image& image : grow(catalog_.images, kImageFields, limits::kImages)) {
      image.kind = static_cast<ImageKind>(in.below(static_cast<std::size_t>(ImageKind::user) + 1));
      image.kernel = in.below(2) == 1;
      image.name = in.text();
      image.build_id = in.text();
      image.path = in.text();
    }
  }

  void functions() {
    ImageId image = kNone;
    std::uint64_t end = 0;
    for (Function& function : grow(catalog_.functions, kFunctionNames, limits::kFunctions)) {
      function.name = in_[kFunctionNames].text();
      function.image = image += in_[kFunctionImages].below(catalog_.images.size() - image);
      function.offset = in_[kFunctionPlaces].near(end);
      function.size = in_[kFunctionPlaces].below(std::size_t{1} << 32U);
      function.code = in_[kFunctionCode].number();
      end = function.offset + function.size;
    }
  }

  void frames() {
    grow(catalog_.frames, kFrameOffsets, limits::kFrames);
    FrameId next = 1;
    for (FunctionId function = 0; function < catalog_.functions.size(); ++function) {
      const FrameId end = next + in_[kFrameCounts].below(catalog_.frames.size() - next + 1);
      for (std::uint64_t code = 0; next < end; ++next) {
        code += in_[kFrameOffsets].number();
        const std::uint64_t start = catalog_.functions[function].offset;
        catalog_.frames[next] = {function, code == 0 ? kAnyOffset : unzigzag(code - 1, start)};
      }
      first_frame_.push_back(end);
    }
  }

  void stacks() {
    IdTable last_callee(catalog_.frames.size());
    IdTable path{kNone};
    StackId id = kNone;
    for (StackNode& node : grow(catalog_.stacks, kNodeReturns, limits::kStackNodes)) {
      path.resize(path.size() - in_[kNodeReturns].below(path.size()));
      node.caller = path.back();
      path.push_back(++id);
      if (path.size() > limits::kStackDepth) throw DamagedBlock("a stack is too deep");

      FunctionId& function = last_callee[catalog_.stacks[node.caller].frame];
      const std::uint32_t code = in_[kNodeFunctions].below(catalog_.functions.size() + 1);
      if (code != 0) function = code - 1;
      const FrameId first = first_frame_[function];
      node.frame = first + in_[kNodeFrames].below(first_frame_[function + 1] - first);
    }
  }

  void threads() {
    const auto label = [&](LabelId last) {
      return ColumnReader::checked_index(in_[kThreadLabels].near(last), catalog_.labels.size());
    };
    Thread last;
    for (Thread& thread : grow(catalog_.threads, kThreadIds, limits::kThreads)) {
      thread.pid = static_cast<std::uint32_t>(in_[kThreadIds].near(last.pid));
      thread.tid = static_cast<std::uint32_t>(in_[kThreadIds].near(last.tid));
      thread.process_name = label(last.process_name);
      thread.name = label(last.name);
      thread.cgroup = label(last.cgroup);
      last = thread;
    }
  }

 private:
  // Sizes a table, and returns its entries after the empty one.
  template <typename Entry>
  std::span<Entry> grow(std::vector<Entry>& table, CatalogColumn entries, std::size_t limit) {
    table.resize(1 + in_[kTableSizes].count(in_[entries], limit));
    return std::span(table).subspan(1);
  }

  std::span<ColumnReader> in_;
  Catalog& catalog_;
  IdTable first_frame_{kNone};  // by function, and one past the last
};

template <typename Codec>
void code_tables(Codec codec) {
  codec.labels();
  codec.images();
  codec.functions();
  codec.frames();
  codec.stacks();
  codec.threads();
}

}  // namespace

StoredIds write_catalog(const Catalog& catalog, std::span<const Window> windows,
                        std::span<ColumnWriter> columns) {
  StoredIds ids = mark_used(catalog, windows);
  code_tables(CatalogEncoder(catalog, ids, columns));
  return ids;
}

std::shared_ptr<const Catalog> read_catalog(std::span<ColumnReader> columns) {
  auto catalog = std::make_shared<Catalog>();
  code_tables(CatalogDecoder(columns, *catalog));
  return catalog;
}

}  // namespace kheat
