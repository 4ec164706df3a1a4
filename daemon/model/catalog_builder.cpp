#include "daemon/model/catalog_builder.h"

#include <boost/container_hash/hash.hpp>
#include <boost/unordered/unordered_flat_map.hpp>
#include <boost/unordered/unordered_flat_set.hpp>
#include <functional>
#include <utility>

#include "common/text.h"

namespace kheat {
namespace {

template <typename... Fields>
std::size_t hash_fields(const Fields&... fields) {
  std::size_t seed = 0;
  (boost::hash_combine(seed, fields), ...);
  return seed;
}

std::size_t hash_entry(const std::string& text) { return std::hash<std::string>{}(text); }
std::size_t hash_entry(const Image& i) {
  return hash_fields(hash_entry(i.name), hash_entry(i.build_id));
}
std::size_t hash_entry(const Function& f) {
  return hash_fields(f.image, hash_entry(f.name), f.offset, f.file);
}
// An index over a table whose entries hold text. It holds ids, so each entry is stored once.
template <typename Entry>
class TableIndex {
 public:
  explicit TableIndex(std::vector<Entry>& table)
      : table_(table), ids_(0, ById{&table}, ById{&table}) {
    ids_.insert(kNone);
  }

  std::uint32_t intern(Entry entry) {
    table_.push_back(std::move(entry));
    const auto [found, added] = ids_.insert(static_cast<std::uint32_t>(table_.size() - 1));
    if (!added) table_.pop_back();
    return *found;
  }

 private:
  struct ById {
    const std::vector<Entry>* table;
    std::size_t operator()(std::uint32_t id) const { return hash_entry((*table)[id]); }
    bool operator()(std::uint32_t a, std::uint32_t b) const { return (*table)[a] == (*table)[b]; }
  };

  std::vector<Entry>& table_;
  boost::unordered_flat_set<std::uint32_t, ById, ById> ids_;
};

// An index over a table of small entries. It holds copies, so a lookup does not touch the table.
template <typename Entry, typename Hash>
class CopyIndex {
 public:
  explicit CopyIndex(std::vector<Entry>& table) : table_(table) {}

  void reserve(std::size_t entries) {
    table_.reserve(entries);
    ids_.reserve(entries);
  }

  std::uint32_t intern(const Entry& entry) {
    if (entry == Entry{}) return kNone;
    const auto [found, added] = ids_.try_emplace(entry, static_cast<std::uint32_t>(table_.size()));
    if (added) table_.push_back(entry);
    return found->second;
  }

 private:
  std::vector<Entry>& table_;
  boost::unordered_flat_map<Entry, std::uint32_t, Hash> ids_;
};

struct FrameHash {
  std::size_t operator()(const Frame& f) const {
    return std::uint64_t{f.function} << 32U ^ f.offset ^ std::uint64_t{f.line} << 16U;
  }
};

struct ThreadHash {
  std::size_t operator()(const Thread& t) const {
    return hash_fields(std::uint64_t{t.pid} << 32U | t.tid, std::uint64_t{t.name} << 32U | t.cgroup,
                       t.process_name);
  }
};

struct WorkHash {
  std::size_t operator()(const Work& w) const {
    return hash_fields(std::uint64_t{w.entry} << 32U | w.signs, w.builtin, w.subsystem);
  }
};

// The callee that a stack node was last asked for. Most nodes have only one callee, and most other
// nodes have one hot callee, so few lookups need hashing.
struct LastCallee {
  FrameId frame = kNone;
  StackId node : 31 = kNone;
  StackId has_siblings : 1 = 0;
};

template <typename Copy>
std::uint32_t copy_once(std::vector<std::uint32_t>& copied, std::uint32_t id, Copy copy) {
  if (id != kNone && copied[id] == kNone) copied[id] = copy();
  return copied[id];
}

}  // namespace

struct CatalogBuilder::Tables {
  Catalog catalog;
  TableIndex<Image> images{catalog.images};
  TableIndex<Function> functions{catalog.functions};
  CopyIndex<Frame, FrameHash> frames{catalog.frames};
  CopyIndex<Thread, ThreadHash> threads{catalog.threads};
  TableIndex<std::string> labels{catalog.labels};
  CopyIndex<Work, WorkHash> works{catalog.works};
  std::vector<LastCallee> last_callees{LastCallee{}};          // by StackId
  boost::unordered_flat_map<std::uint64_t, StackId> siblings;  // by caller and frame
};

CatalogBuilder::CatalogBuilder() : tables_(std::make_unique<Tables>()) {}
CatalogBuilder::CatalogBuilder(CatalogBuilder&&) noexcept = default;
CatalogBuilder& CatalogBuilder::operator=(CatalogBuilder&&) noexcept = default;
CatalogBuilder::~CatalogBuilder() = default;

void CatalogBuilder::reserve(std::size_t rows) {
  // A row of a busy host brings about five new stack nodes.
  constexpr std::size_t kNodesPerRow = 8;
  tables_->frames.reserve(rows);
  tables_->threads.reserve(rows);
  tables_->siblings.reserve(rows);
  tables_->catalog.stacks.reserve(rows * kNodesPerRow);
  tables_->last_callees.reserve(rows * kNodesPerRow);
}

ImageId CatalogBuilder::image(Image image) {
  image.name = valid_utf8(image.name);
  image.path = valid_utf8(image.path);
  return tables_->images.intern(std::move(image));
}

FunctionId CatalogBuilder::function(Function function) {
  function.name = valid_utf8(function.name);
  return tables_->functions.intern(std::move(function));
}

FrameId CatalogBuilder::frame(FunctionId function, std::uint64_t offset, std::uint32_t line) {
  return tables_->frames.intern({function, line, offset});
}

StackId CatalogBuilder::stack(StackId caller, FrameId frame) {
  LastCallee& last = tables_->last_callees[caller];
  if (last.frame == frame && last.node != kNone) return last.node;

  std::vector<StackNode>& nodes = tables_->catalog.stacks;
  const auto next = static_cast<StackId>(nodes.size());
  StackId node = next;
  if (last.node != kNone) {
    const auto key = [&](FrameId callee) { return std::uint64_t{caller} << 32U | callee; };
    if (last.has_siblings == 0) tables_->siblings.emplace(key(last.frame), StackId{last.node});
    last.has_siblings = 1;
    node = tables_->siblings.try_emplace(key(frame), next).first->second;
  }
  last.frame = frame;
  last.node = node;
  if (node == next) {
    nodes.push_back({caller, frame});
    tables_->last_callees.emplace_back();
  }
  return node;
}

ThreadId CatalogBuilder::thread(const Thread& thread) { return tables_->threads.intern(thread); }

LabelId CatalogBuilder::label(std::string_view text) {
  return tables_->labels.intern(valid_utf8(text));
}

WorkId CatalogBuilder::work(const Work& work) { return tables_->works.intern(work); }

ImageId CatalogBuilder::unknown_image(bool kernel) {
  return image({.kind = ImageKind::unknown, .kernel = kernel, .name = std::string(kUnknownName)});
}

FrameId CatalogBuilder::marker(std::string_view name, bool kernel) {
  return frame(function({.image = unknown_image(kernel), .name = std::string(name)}), 0);
}

const Catalog& CatalogBuilder::catalog() const { return tables_->catalog; }

std::shared_ptr<const Catalog> CatalogBuilder::finish() {
  auto catalog = std::make_shared<Catalog>(std::move(tables_->catalog));
  tables_ = std::make_unique<Tables>();
  catalog->functions.shrink_to_fit();
  catalog->frames.shrink_to_fit();
  catalog->stacks.shrink_to_fit();
  catalog->threads.shrink_to_fit();
  return catalog;
}

CatalogCopier::CatalogCopier(const Catalog& from, CatalogBuilder& to)
    : from_(from),
      to_(to),
      images_(from.images.size()),
      functions_(from.functions.size()),
      frames_(from.frames.size()),
      stacks_(from.stacks.size()),
      threads_(from.threads.size()),
      labels_(from.labels.size()),
      works_(from.works.size()) {}

ImageId CatalogCopier::image(ImageId id) {
  return copy_once(images_, id, [&] { return to_.image(from_.images[id]); });
}

FunctionId CatalogCopier::function(FunctionId id) {
  return copy_once(functions_, id, [&] {
    Function copy = from_.functions[id];
    copy.image = image(copy.image);
    copy.owner = label(copy.owner);
    copy.file = label(copy.file);
    return to_.function(std::move(copy));
  });
}

FrameId CatalogCopier::frame(FrameId id) {
  return copy_once(frames_, id, [&] {
    const Frame& old = from_.frames[id];
    return to_.frame(function(old.function), old.offset, old.line);
  });
}

StackId CatalogCopier::stack(StackId id) {
  for (StackId at = id; at != kNone && stacks_[at] == kNone; at = from_.stacks[at].caller) {
    uncopied_.push_back(at);
  }
  for (; !uncopied_.empty(); uncopied_.pop_back()) {
    const StackNode& node = from_.stacks[uncopied_.back()];
    stacks_[uncopied_.back()] = to_.stack(stacks_[node.caller], frame(node.frame));
  }
  return stacks_[id];
}

ThreadId CatalogCopier::thread(ThreadId id) {
  return copy_once(threads_, id, [&] {
    const Thread& old = from_.threads[id];
    return to_.thread({old.pid, old.tid, label(old.process_name), label(old.name),
                       label(old.cgroup), label(old.container), label(old.pod), old.on_behalf});
  });
}

LabelId CatalogCopier::label(LabelId id) {
  return copy_once(labels_, id, [&] { return to_.label(from_.labels[id]); });
}

WorkId CatalogCopier::work(WorkId id) {
  return copy_once(works_, id, [&] {
    const Work& old = from_.works[id];
    return to_.work({old.subsystem, image(old.builtin), label(old.entry), old.signs});
  });
}

}  // namespace kheat
