#include "daemon/model/catalog_builder.h"

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

#include "common/ascii.h"
#include "common/text.h"
#include "daemon/base/hash.h"
#include "daemon/base/id_index.h"
#include "daemon/model/stack_index.h"

namespace kheat {
namespace {

struct EntryHash {
  std::uint64_t operator()(std::string_view text) const {
    return hash_words(std::hash<std::string_view>{}(text));
  }
  std::uint64_t operator()(const Image& i) const {
    return hash_words((*this)(i.name), (*this)(i.build_id));
  }
  // An address in an image all but identifies a function, and spares reading its name.
  std::uint64_t operator()(const Function& f) const {
    const bool has_address = f.offset != 0 && f.language == Language::native && !f.inlined;
    return hash_words(f.offset, f.size, has_address ? f.name.size() : (*this)(f.name),
                      id_pair(f.image, f.file));
  }
  std::uint64_t operator()(const Frame& f) const {
    return hash_words(id_pair(f.function, f.line), f.offset);
  }
  std::uint64_t operator()(const Thread& t) const {
    return hash_words(id_pair(t.pid, t.tid), id_pair(t.name, t.cgroup), t.process_name);
  }
  std::uint64_t operator()(const Work& w) const {
    return hash_words(id_pair(w.entry, w.signs),
                      id_pair(w.builtin, static_cast<std::uint32_t>(w.subsystem)));
  }
};

template <typename Entry, typename Key>
std::uint32_t id_in(std::vector<Entry>& table, IdIndex& index, Key&& key) {
  return table[kNone] == key ? kNone : intern(table, index, std::forward<Key>(key), EntryHash{});
}

template <typename Entry>
std::vector<std::uint32_t> ids_in(std::vector<Entry>& table, IdIndex& index,
                                  std::span<const Entry> keys) {
  std::vector<std::uint64_t> hashes(keys.size());
  std::ranges::transform(keys, hashes.begin(), EntryHash{});
  std::vector<std::uint32_t> ids(keys.size());
  for (std::size_t i = 0; i < keys.size(); ++i) {
    constexpr std::size_t kAhead = 8;
    if (i + 2 * kAhead < keys.size()) {
      index.prefetch(hashes[i + 2 * kAhead]);
      __builtin_prefetch(&table[index.likely_id(hashes[i + kAhead])]);
    }
    ids[i] = id_in(table, index, keys[i]);
  }
  return ids;
}

template <typename Copy>
[[gnu::always_inline]] inline std::uint32_t copy_once(std::vector<std::uint32_t>& copied,
                                                      std::uint32_t id, Copy copy) {
  if (id != kNone && copied[id] == kNone) copied[id] = copy();
  return copied[id];
}

}  // namespace

struct CatalogBuilder::Tables {
  Catalog catalog;
  IdIndex images, functions, frames, threads, labels, works;
  StackIndex stacks;
};

CatalogBuilder::CatalogBuilder() : tables_(std::make_unique<Tables>()) {}
CatalogBuilder::CatalogBuilder(CatalogBuilder&&) noexcept = default;
CatalogBuilder& CatalogBuilder::operator=(CatalogBuilder&&) noexcept = default;
CatalogBuilder::~CatalogBuilder() = default;

void CatalogBuilder::reserve(std::size_t rows) {
  // A row of a busy host brings about five new stack nodes. Room in a table costs nothing until it
  // is used.
  constexpr std::size_t kNodesPerRow = 8;
  Tables& tables = *tables_;
  tables.catalog.functions.reserve(rows / 2);
  tables.catalog.frames.reserve(2 * rows);
  tables.catalog.stacks.reserve(kNodesPerRow * rows);
  tables.catalog.threads.reserve(rows);
  tables.functions.reserve(rows / 2);
  tables.frames.reserve(rows);
  tables.stacks.reserve(rows);
  tables.threads.reserve(rows);
}

ImageId CatalogBuilder::image(Image image) {
  make_valid_utf8(image.name);
  make_valid_utf8(image.path);
  return id_in(tables_->catalog.images, tables_->images, std::move(image));
}

FunctionId CatalogBuilder::function(Function function) {
  make_valid_utf8(function.name);
  return id_in(tables_->catalog.functions, tables_->functions, std::move(function));
}

FrameId CatalogBuilder::frame(FunctionId function, std::uint64_t offset, std::uint32_t line) {
  return id_in(tables_->catalog.frames, tables_->frames, Frame{function, line, offset});
}

StackId CatalogBuilder::stack(StackId caller, FrameId frame) {
  return tables_->stacks.intern(tables_->catalog.stacks, {caller, frame});
}

ThreadId CatalogBuilder::thread(const Thread& thread) {
  return id_in(tables_->catalog.threads, tables_->threads, thread);
}

std::vector<ThreadId> CatalogBuilder::threads(std::span<const Thread> threads) {
  return ids_in(tables_->catalog.threads, tables_->threads, threads);
}

LabelId CatalogBuilder::label(std::string_view text) {
  return is_ascii(text) ? id_in(tables_->catalog.labels, tables_->labels, text)
                        : id_in(tables_->catalog.labels, tables_->labels, valid_utf8(text));
}

WorkId CatalogBuilder::work(const Work& work) {
  return id_in(tables_->catalog.works, tables_->works, work);
}

ImageId CatalogBuilder::unknown_image(bool kernel) {
  return image({.kind = ImageKind::unknown, .kernel = kernel, .name = std::string(kUnknownName)});
}

FrameId CatalogBuilder::marker(std::string_view name, bool kernel) {
  return frame(function({.image = unknown_image(kernel), .name = std::string(name)}), 0);
}

const Catalog& CatalogBuilder::catalog() const { return tables_->catalog; }

Catalog CatalogBuilder::take() {
  return std::move(std::exchange(tables_, std::make_unique<Tables>())->catalog);
}

std::shared_ptr<const Catalog> CatalogBuilder::finish() {
  auto catalog = std::make_shared<Catalog>(take());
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

void CatalogCopier::copy_all() {
  copy_functions();
  std::vector<Frame> frames = from_.frames;
  for (Frame& frame : frames) frame.function = functions_[frame.function];
  frames_ = ids_in<Frame>(to_.tables_->catalog.frames, to_.tables_->frames, frames);
  copy_stacks();
  std::vector<Thread> threads = from_.threads;
  for (Thread& thread : threads) thread = with_labels(thread);
  threads_ = to_.threads(threads);
}

// Most are known already, so each is compared in one place whose name keeps its room.
void CatalogCopier::copy_functions() {
  constexpr std::size_t kAhead = 4;
  CatalogBuilder::Tables& to = *to_.tables_;
  std::array<Function, 4 * kAhead> copies;
  std::array<std::uint64_t, copies.size()> hashes{};
  const std::size_t count = from_.functions.size();
  for (std::size_t id = 0; id < count + copies.size(); ++id) {
    Function& copy = copies.at(id % copies.size());
    if (id >= copies.size()) {
      functions_[id - copies.size()] = id_in(to.catalog.functions, to.functions, copy);
    }
    if (id >= count) continue;
    copy = from_.functions[id];
    translate(copy);
    to.functions.prefetch(hashes.at(id % copies.size()) = EntryHash{}(copy));
    const auto likely = [&](std::size_t steps) -> const Function& {
      return to.catalog.functions[to.functions.likely_id(hashes.at((id + steps) % copies.size()))];
    };
    __builtin_prefetch(&likely(3 * kAhead).name);
    __builtin_prefetch(&likely(3 * kAhead).language);
    __builtin_prefetch(likely(2 * kAhead).name.data());
  }
}

// A node that needs the index mostly has a caller from long before, whose new id is known early.
void CatalogCopier::copy_stacks() {
  constexpr std::size_t kAhead = 24;
  CatalogBuilder::Tables& to = *to_.tables_;
  const auto copy_of = [&](std::size_t id) {
    return StackNode{stacks_[from_.stacks[id].caller], frames_[from_.stacks[id].frame]};
  };
  for (std::size_t id = 1; id < stacks_.size(); ++id) {
    if (id + 2 * kAhead < stacks_.size()) {
      if (const StackNode far = copy_of(id + 2 * kAhead); far.caller != kNone) {
        to.stacks.prefetch(far);
        __builtin_prefetch(&to.catalog.stacks[far.caller]);
      }
    }
    stacks_[id] = to.stacks.intern(to.catalog.stacks, copy_of(id));
  }
}

void CatalogCopier::translate(Function& function) {
  function.image = image(function.image);
  function.owner = label(function.owner);
  function.file = label(function.file);
}

Thread CatalogCopier::with_labels(const Thread& old) {
  return {old.pid,         old.tid,           label(old.process_name),
          label(old.name), label(old.cgroup), label(old.container),
          label(old.pod),  old.on_behalf};
}

ImageId CatalogCopier::image(ImageId id) {
  return copy_once(images_, id, [&] { return to_.image(from_.images[id]); });
}

FunctionId CatalogCopier::function(FunctionId id) {
  return copy_once(functions_, id, [&] {
    Function copy = from_.functions[id];
    translate(copy);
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
  return copy_once(threads_, id, [&] { return to_.thread(with_labels(from_.threads[id])); });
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
