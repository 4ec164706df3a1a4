#include "daemon/export/store_profile.h"

#include <algorithm>

#include "daemon/fold/fold.h"
#include "daemon/fold/label_sets.h"

namespace kheat {
namespace {

// Until the last row has come it is not known what is light, so more is kept than the limits allow.
constexpr std::size_t kRoomWhileAdding = 2;
constexpr std::size_t kRowsBetweenMerges = 32'768;
constexpr std::size_t kMostProfileRows = 100'000;
constexpr std::size_t kMostProfileNodes = 500'000;

}  // namespace

void StoreProfile::enter(const Catalog& catalog) {
  source_ = &catalog;
  depths_.assign(catalog.stacks.size(), 0);
  for (StackId id = 1; id < depths_.size(); ++id) {
    depths_[id] = depths_[catalog.stacks[id].caller] + 1;
  }
  start_copying();
}

void StoreProfile::start_copying() {
  copier_.emplace(*source_, builder_);
  frames_.assign(source_->frames.size(), kNone);
  stacks_.assign(source_->stacks.size(), kNone);
  threads_.assign(source_->threads.size(), kNone);
  works_.assign(source_->works.size(), kNone);
}

void StoreProfile::add(const WindowRows& /*window*/, std::span<const Row> rows) {
  for (const Row& row : rows) {
    const bool has_module = in_kernel(row.context) || detail_ == Detail::threads_and_offsets;
    rows_.push_back({{copy_stack(row.stack), copy_thread(row.thread),
                      has_module ? copier_->image(row.charged) : kNone, kAnyCpu, row.context,
                      copy_work(row.work)},
                     row.weight});
    if (rows_.size() >= merged_ + kRowsBetweenMerges ||
        builder_.catalog().stacks.size() > kMostProfileNodes) {
      stay_small();
    }
  }
}

FrameId StoreProfile::copy_frame(FrameId id) {
  if (keeps_offsets_) return copier_->frame(id);
  if (frames_[id] != kNone) return frames_[id];
  const Frame& frame = source_->frames[id];
  return frames_[id] = builder_.frame(copier_->function(frame.function), kAnyOffset, frame.line);
}

// A stack that is too deep loses its root, since Pyroscope would cut off its leaf.
StackId StoreProfile::copy_stack(StackId id) {
  if (stacks_[id] != kNone) return stacks_[id];
  const bool cut = depths_[id] > limits_.depth;
  StackId at = id;
  for (path_.clear(); cut ? path_.size() + 1 < limits_.depth : at != kNone && stacks_[at] == kNone;
       at = source_->stacks[at].caller) {
    path_.push_back(at);
  }
  StackId copy = stacks_[at];
  if (cut) {
    const bool kernel = source_->images[source_->image_of(at)].kernel;
    copy = builder_.stack(kNone, builder_.marker(kTruncatedName, kernel));
  }
  for (auto node = path_.rbegin(); node != path_.rend(); ++node) {
    copy = builder_.stack(copy, copy_frame(source_->stacks[*node].frame));
    if (!cut) stacks_[*node] = copy;
  }
  return stacks_[id] = copy;
}

ThreadId StoreProfile::copy_thread(ThreadId id) {
  if (threads_[id] != kNone) return threads_[id];
  const Thread& thread = source_->threads[id];
  const bool fine = detail_ == Detail::threads_and_offsets;
  return threads_[id] = builder_.thread({.pid = fine ? thread.pid : 0,
                                         .process_name = copy_label(thread.process_name),
                                         .name = fine ? copy_label(thread.name) : kNone,
                                         .cgroup = copy_label(thread.cgroup),
                                         .container = copy_label(thread.container),
                                         .pod = copy_label(thread.pod)});
}

WorkId StoreProfile::copy_work(WorkId id) {
  if (id == kNone || works_[id] != kNone) return works_[id];
  const Work& work = source_->works[id];
  return works_[id] =
             builder_.work({work.subsystem, copier_->image(work.builtin), copy_label(work.entry)});
}

LabelId StoreProfile::copy_label(LabelId id) {
  constexpr std::string_view kEllipsis = "...";
  const std::string& text = source_->labels[id];
  if (text.size() <= limits_.label_bytes) return copier_->label(id);
  std::size_t end = limits_.label_bytes - kEllipsis.size();
  const auto continues_character = [](unsigned char byte) { return (byte & 0xc0U) == 0x80; };
  while (end > 0 && continues_character(text[end])) --end;
  return builder_.label(text.substr(0, end).append(kEllipsis));
}

void StoreProfile::stay_small() {
  merge_rows(rows_);
  if (rows_.size() > kMostProfileRows || builder_.catalog().stacks.size() > kMostProfileNodes) {
    fold(kRoomWhileAdding * limits_.label_sets, kRoomWhileAdding * limits_.samples,
         kMostProfileNodes / 2);
    start_copying();
  }
  merged_ = rows_.size();
}

// Labels go first: rows that differed only in them merge, and so are heavy enough to keep a stack.
void StoreProfile::fold(std::size_t label_sets, std::size_t samples, std::size_t nodes) {
  Coarsener coarsener(*builder_.finish());
  folded_ |= fold_label_sets(rows_, label_sets, coarsener);
  if (fold_within_label_sets(rows_, samples, coarsener)) {
    folded_ = true;
    keeps_offsets_ = false;
  }
  if (coarsener.catalog().stacks.size() > nodes) {
    folded_ = true;
    fold_stacks(rows_, nodes, coarsener);
  }
  CatalogCopier copier(coarsener.catalog(), builder_);
  for (Row& row : rows_) {
    row.stack = copier.stack(row.stack);
    row.thread = copier.thread(row.thread);
    row.charged = copier.image(row.charged);
    row.work = copier.work(row.work);
  }
  merge_rows(rows_);
}

void StoreProfile::encode(const Encode& write) {
  merge_rows(rows_);
  std::size_t label_sets = limits_.label_sets;
  for (std::size_t samples = limits_.samples;;) {
    fold(label_sets, samples, SIZE_MAX);
    const std::size_t bytes = write(builder_.catalog(), rows_);
    if (bytes <= limits_.bytes || samples == 0) return;
    // A tenth less than in proportion, since the rows that stay are not the smallest.
    samples = std::min(samples, rows_.size()) * limits_.bytes / bytes * 9 / 10;
    label_sets = std::min(label_sets, samples / 4);
  }
}

double share_without_callers(const Catalog& catalog, std::span<const Row> rows) {
  std::vector<bool> folded(catalog.stacks.size());
  for (StackId id = 1; id < folded.size(); ++id) {
    folded[id] = folded[catalog.stacks[id].caller] ||
                 catalog.functions[catalog.function_of(id)].name == kOtherName;
  }
  double part = 0;
  double whole = 0;
  for (const Row& row : rows) {
    whole += static_cast<double>(row.weight.value);
    if (folded[row.stack]) part += static_cast<double>(row.weight.value);
  }
  return whole > 0 ? part / whole : 0;
}

}  // namespace kheat
