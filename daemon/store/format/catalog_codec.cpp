#include "daemon/store/format/catalog_codec.h"

#include <algorithm>
#include <array>
#include <boost/sort/pdqsort/pdqsort.hpp>
#include <utility>

#include "daemon/model/archive.h"
#include "daemon/store/format/block.h"
#include "daemon/store/format/limits.h"
#include "daemon/store/format/window_columns.h"

namespace kheat {
namespace {

// How a stack node's frame differs from the last callee of the same call site. kAnotherFunction is
// stored with the frame's rank added to it.
enum NodeChange : std::uint32_t { kSameFrame, kAnotherFrame, kAnotherFunction };

using IdTable = std::vector<std::uint32_t>;

// Sets the id of everything that the windows use: a stack node's to the size of its subtree, and
// any other to 1.
StoredIds mark_used(const Catalog& catalog, std::span<const Window> windows) {
  StoredIds used{IdTable(catalog.images.size()),  IdTable(catalog.functions.size()),
                 IdTable(catalog.frames.size()),  IdTable(catalog.stacks.size()),
                 IdTable(catalog.threads.size()), IdTable(catalog.labels.size()),
                 IdTable(catalog.works.size())};
  for (const Window& window : windows) {
    for (const Row& row : window.rows) {
      used.stacks[row.stack] = used.threads[row.thread] = used.images[row.charged] =
          used.works[row.work] = 1;
    }
    for (const MeasureTable& table : window.tables) {
      for (const TableRow& row : table.rows) {
        const TableKey& key = row.key;
        used.labels[key.what] = used.labels[key.subject] = used.stacks[key.stack] = 1;
        used.threads[key.thread] = used.threads[key.waker] = used.images[key.charged] = 1;
        used.works[key.work] = 1;
      }
    }
  }
  used.stacks[kNone] = 1;
  for (std::size_t id = catalog.stacks.size() - 1; id > 0; --id) {
    if (used.stacks[id] == 0) continue;
    const StackNode& node = catalog.stacks[id];
    used.stacks[node.caller] = std::max(used.stacks[node.caller], 1U) + used.stacks[id];
    used.frames[node.frame] = 1;
  }
  for (std::size_t id = 1; id < catalog.frames.size(); ++id) {
    used.functions[catalog.frames[id].function] |= used.frames[id];
  }
  for (std::size_t id = 1; id < catalog.functions.size(); ++id) {
    if (used.functions[id] == 0) continue;
    const Function& function = catalog.functions[id];
    used.images[function.image] = used.labels[function.owner] = used.labels[function.file] = 1;
  }
  for (std::size_t id = 1; id < catalog.threads.size(); ++id) {
    if (used.threads[id] == 0) continue;
    const Thread& thread = catalog.threads[id];
    used.labels[thread.process_name] = used.labels[thread.name] = used.labels[thread.cgroup] = 1;
    used.labels[thread.container] = used.labels[thread.pod] = 1;
  }
  for (std::size_t id = 1; id < catalog.works.size(); ++id) {
    if (used.works[id] == 0) continue;
    used.images[catalog.works[id].builtin] = used.labels[catalog.works[id].entry] = 1;
  }
  return used;
}

// Two numbers as one key, which compares without branches.
__uint128_t sort_key(std::uint64_t first, std::uint64_t second) {
  return __uint128_t{first} << 64U | second;
}

// Numbers the marked entries from 1 in the order of their keys, and returns them in that order.
template <typename KeyOf>
IdTable renumber(IdTable& ids, std::size_t limit, ColumnWriter& sizes, KeyOf key_of) {
  std::vector<std::pair<decltype(key_of(0)), std::uint32_t>> keyed;
  ids[kNone] = kNone;
  keyed.reserve(ids.size() - std::count(ids.begin(), ids.end(), 0));
  for (std::uint32_t id = 1; id < ids.size(); ++id) {
    if (ids[id] != 0) keyed.emplace_back(key_of(id), id);
  }
  if (keyed.size() > limit) throw BlockTooLarge();
  boost::sort::pdqsort_branchless(keyed.begin(), keyed.end(),
                                  [](const auto& a, const auto& b) { return a.first < b.first; });
  IdTable order;
  order.reserve(keyed.size());
  for (const auto& entry : keyed) {
    order.push_back(entry.second);
    ids[entry.second] = static_cast<std::uint32_t>(order.size());
  }
  sizes.number(order.size());
  return order;
}

// A frame as a stack node names it. A call site nearly always leads to the same one as last time.
struct Callee {
  FunctionId function = kNone;
  std::uint32_t rank = 0;  // of the frame, among those of its function
};

// A column for fields that few entries of a table have. Each such entry is stored as the difference
// from the previous one's id, and then its fields, so the column is empty if there is no such
// entry.
class SparseWriter {
 public:
  explicit SparseWriter(ColumnWriter& out) : out_(out) {}

  ColumnWriter& entry(std::size_t id) {
    out_.number(id - std::exchange(last_, id));
    return out_;
  }

 private:
  ColumnWriter& out_;
  std::size_t last_ = 0;
};

template <typename Entry, typename Read>
void read_sparse(ColumnReader& in, std::vector<Entry>& table, Read read) {
  for (std::size_t id = 0; !in.empty();) {
    id += in.below(table.size() - id);
    if (id == kNone) throw DamagedBlock("a number is out of range");
    read(table[id]);
  }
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
      return sort_key(ids_.images[catalog_.functions[id].image], catalog_.functions[id].offset);
    };
    ImageId image = kNone;
    std::uint64_t end = 0;
    SparseWriter origins(out_[kFunctionOrigins]);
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
      ++functions_;
      if (function.owner != kNone || function.file != kNone ||
          function.language != Language::native) {
        ColumnWriter& out = origins.entry(functions_);
        out.number(ids_.labels[function.owner]);
        out.number(ids_.labels[function.file]);
        out.number(static_cast<std::uint64_t>(function.language));
      }
    }
  }

  // Function by function, so that a stack node can name a frame by its rank in its function.
  void frames() {
    const auto code_of = [&](const Frame& frame) {
      const std::uint64_t start = catalog_.functions[frame.function].offset;
      return frame.offset == kAnyOffset ? 0 : zigzag(frame.offset, start) + 1;
    };
    const auto place = [&](FrameId id) {
      return sort_key(ids_.functions[catalog_.frames[id].function], code_of(catalog_.frames[id]));
    };
    // The empty frame is rank 0 of the empty function, ahead of that function's stored frames.
    IdTable counts(functions_ + 1);
    callees_.resize(catalog_.frames.size());
    std::uint64_t previous = 0;
    SparseWriter lines(out_[kFrameLines]);
    for (const FrameId id : renumber(ids_.frames, limits::kFrames, out_[kTableSizes], place)) {
      const FunctionId function = ids_.functions[catalog_.frames[id].function];
      if (counts[function] == 0) previous = 0;
      callees_[id] = {function, counts[function]++ + (function == kNone ? 1 : 0)};
      const std::uint64_t code = code_of(catalog_.frames[id]);
      out_[kFrameOffsets].number(code - std::exchange(previous, code));
      if (const auto line = catalog_.frames[id].line) lines.entry(ids_.frames[id]).number(line);
    }
    for (const std::uint32_t count : counts) out_[kFrameCounts].number(count);
  }

  // Depth first, so a node's caller is a few returns from the node before it.
  void stacks() {
    const std::vector<PlacedNode> order = number_depth_first();
    out_[kTableSizes].number(ids_.stack_count = order.size());
    std::vector<Callee> last_callee(catalog_.frames.size());
    IdTable path{kNone};  // of frames
    for (const PlacedNode& node : order) {
      if (node.depth >= limits::kStackDepth) throw BlockTooLarge();
      out_[kNodeReturns].number(path.size() - node.depth);
      path.resize(node.depth);
      const Callee callee = callees_[node.frame];
      const Callee expected = std::exchange(last_callee[path.back()], callee);
      if (callee.function != expected.function) {
        out_[kNodeChanges].number(kAnotherFunction + callee.rank);
        out_[kNodeFunctions].number(callee.function);
      } else {
        out_[kNodeChanges].number(callee.rank == expected.rank ? kSameFrame : kAnotherFrame);
        if (callee.rank != expected.rank) out_[kNodeFrames].number(callee.rank);
      }
      path.push_back(node.frame);
    }
  }

  void threads() {
    const auto identity = [&](ThreadId id) {
      const Thread& thread = catalog_.threads[id];
      return sort_key(ids_.labels[thread.process_name],
                      std::uint64_t{thread.pid} << 32U | thread.tid);
    };
    Thread last;
    SparseWriter places(out_[kThreadPlaces]);
    for (const auto id : renumber(ids_.threads, limits::kThreads, out_[kTableSizes], identity)) {
      const Thread& thread = catalog_.threads[id];
      out_[kThreadIds].near(thread.pid, last.pid);
      out_[kThreadIds].near(thread.tid, last.tid);
      out_[kThreadLabels].near(ids_.labels[thread.process_name], ids_.labels[last.process_name]);
      out_[kThreadLabels].near(ids_.labels[thread.name], ids_.labels[last.name]);
      out_[kThreadLabels].near(ids_.labels[thread.cgroup], ids_.labels[last.cgroup]);
      last = thread;
      if (thread.container != kNone || thread.pod != kNone || thread.on_behalf) {
        ColumnWriter& out = places.entry(ids_.threads[id]);
        out.number(ids_.labels[thread.container]);
        out.number(ids_.labels[thread.pod]);
        out.number(thread.on_behalf ? 1 : 0);
      }
    }
  }

  // The column starts with their number, so it is empty only in a block that is older than works.
  void works() {
    ColumnWriter& out = out_[kWorks];
    const auto as_is = [](WorkId id) { return id; };
    for (const WorkId id : renumber(ids_.works, limits::kWorks, out, as_is)) {
      const Work& work = catalog_.works[id];
      out.number(static_cast<std::uint64_t>(work.subsystem));
      out.number(ids_.images[work.builtin]);
      out.number(ids_.labels[work.entry]);
      out.number(work.signs);
    }
  }

 private:
  struct PlacedNode {
    FrameId frame = kNone;
    std::uint32_t depth = 0;  // 1 for a root
  };

  std::vector<PlacedNode> number_depth_first() {
    IdTable& ids = ids_.stacks;
    const std::uint32_t count = std::exchange(ids[kNone], kNone) - 1;
    if (count > limits::kStackNodes) throw BlockTooLarge();
    std::vector<PlacedNode> order(count);
    IdTable next{1};  // for each stored node, the number of its next callee
    next.resize(count + 1);
    for (StackId id = 1; id < ids.size(); ++id) {
      const std::uint32_t subtree = ids[id];
      if (subtree == 0) continue;
      const StackId caller = ids[catalog_.stacks[id].caller];
      const StackId number = ids[id] = std::exchange(next[caller], next[caller] + subtree);
      next[number] = number + 1;
      order[number - 1] = {catalog_.stacks[id].frame,
                           caller == kNone ? 1 : order[caller - 1].depth + 1};
    }
    return order;
  }

  const Catalog& catalog_;
  StoredIds& ids_;
  std::span<ColumnWriter> out_;
  std::size_t functions_ = 0;
  std::vector<Callee> callees_;  // by frame: how a node names it
};

class CatalogDecoder {
 public:
  CatalogDecoder(std::span<ColumnReader> columns, Catalog& catalog)
      : in_(columns), catalog_(catalog) {}

  void labels() {
    for (std::string& label : grow(catalog_.labels, kLabelText, limits::kLabels)) {
      in_[kLabelText].text(label);
    }
  }

  void images() {
    ColumnReader& in = in_[kImageFields];
    for (Image& image : grow(catalog_.images, kImageFields, limits::kImages)) {
      image.kind = read_image_kind(in);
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
      function = {.name = std::move(function.name)};
      in_[kFunctionNames].text(function.name);
      function.image = image += in_[kFunctionImages].below(catalog_.images.size() - image);
      function.offset = in_[kFunctionPlaces].near(end);
      function.size = in_[kFunctionPlaces].below(std::size_t{1} << 32U);
      function.code = in_[kFunctionCode].number();
      end = function.offset + function.size;
    }
    ColumnReader& in = in_[kFunctionOrigins];
    read_sparse(in, catalog_.functions, [&](Function& function) {
      function.owner = in.below(catalog_.labels.size());
      function.file = in.below(catalog_.labels.size());
      function.language = in.open_enum<Language>();
    });
  }

  void frames() {
    grow(catalog_.frames, kFrameOffsets, limits::kFrames);
    FrameId next = 1;
    for (FunctionId function = 0; function < catalog_.functions.size(); ++function) {
      const FrameId end = next + in_[kFrameCounts].below(catalog_.frames.size() - next + 1);
      for (std::uint64_t code = 0; next < end; ++next) {
        code += in_[kFrameOffsets].number();
        const std::uint64_t start = catalog_.functions[function].offset;
        catalog_.frames[next] = {.function = function,
                                 .offset = code == 0 ? kAnyOffset : unzigzag(code - 1, start)};
      }
      first_frame_.push_back(end);
    }
    std::fill(catalog_.frames.begin() + next, catalog_.frames.end(), Frame{});
    ColumnReader& in = in_[kFrameLines];
    read_sparse(in, catalog_.frames,
                [&](Frame& frame) { frame.line = in.below(std::size_t{1} << 32U); });
  }

  // The columns are copied, so that they stay in registers. Nothing reads them afterwards.
  void stacks() {
    struct KnownCallee {
      FunctionId function = kNone;
      FrameId frame = kNone;
    };
    std::vector<KnownCallee> last_callee(catalog_.frames.size());
    std::array<StackId, limits::kStackDepth> path{};
    std::array<FrameId, limits::kStackDepth> frames_on_path{};
    const std::span<StackNode> nodes = grow(catalog_.stacks, kNodeReturns, limits::kStackNodes);
    ColumnReader returns = in_[kNodeReturns];
    ColumnReader changes = in_[kNodeChanges];
    std::size_t depth = 0;
    StackId id = kNone;
    for (StackNode& node : nodes) {
      depth -= returns.below(depth + 1);
      node.caller = path[depth];
      KnownCallee& callee = last_callee[frames_on_path[depth]];
      if (++depth >= path.size()) throw DamagedBlock("a stack is too deep");

      const std::uint32_t change = changes.below(limits::kFrames + kAnotherFunction);
      if (change != kSameFrame) {
        if (change >= kAnotherFunction) {
          callee.function = in_[kNodeFunctions].below(catalog_.functions.size());
        }
        const std::uint64_t rank =
            change == kAnotherFrame ? in_[kNodeFrames].number() : change - kAnotherFunction;
        const FrameId first = first_frame_[callee.function];
        callee.frame =
            first + ColumnReader::checked_index(rank, first_frame_[callee.function + 1] - first);
      }
      node.frame = frames_on_path[depth] = callee.frame;
      path[depth] = ++id;
    }
  }

  void threads() {
    const auto label = [&](LabelId last) {
      return ColumnReader::checked_index(in_[kThreadLabels].near(last), catalog_.labels.size());
    };
    Thread last;
    for (Thread& thread : grow(catalog_.threads, kThreadIds, limits::kThreads)) {
      thread = {};
      thread.pid = static_cast<std::uint32_t>(in_[kThreadIds].near(last.pid));
      thread.tid = static_cast<std::uint32_t>(in_[kThreadIds].near(last.tid));
      thread.process_name = label(last.process_name);
      thread.name = label(last.name);
      thread.cgroup = label(last.cgroup);
      last = thread;
    }
    ColumnReader& in = in_[kThreadPlaces];
    read_sparse(in, catalog_.threads, [&](Thread& thread) {
      thread.container = in.below(catalog_.labels.size());
      thread.pod = in.below(catalog_.labels.size());
      thread.on_behalf = (in.number() & 1U) != 0;
    });
  }

  void works() {
    ColumnReader& in = in_[kWorks];
    catalog_.works.resize(1 + (in.empty() ? 0 : in.count(in, limits::kWorks)));
    for (Work& work : std::span(catalog_.works).subspan(1)) {
      const auto subsystem = in.open_enum<Subsystem>();
      work = {subsystem <= Subsystem::entry ? subsystem : Subsystem::other,
              in.below(catalog_.images.size()), in.below(catalog_.labels.size()),
              static_cast<Signs>(in.number())};
    }
  }

 private:
  // Sizes a table, and returns its entries after the empty one. Each must be written in full.
  template <typename Entry>
  std::span<Entry> grow(std::vector<Entry>& table, WindowColumn entries, std::size_t limit) {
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
  codec.works();
}

}  // namespace

StoredIds write_catalog(const Catalog& catalog, std::span<const Window> windows,
                        std::span<ColumnWriter> columns) {
  StoredIds ids = mark_used(catalog, windows);
  code_tables(CatalogEncoder(catalog, ids, columns));
  return ids;
}

ImageKind read_image_kind(ColumnReader& in) {
  const auto kind = in.open_enum<ImageKind>();
  return kind <= ImageKind::builtin ? kind : ImageKind::unknown;
}

void read_catalog(std::span<ColumnReader> columns, Catalog& catalog) {
  code_tables(CatalogDecoder(columns, catalog));
}

}  // namespace kheat
