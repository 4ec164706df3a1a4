#pragma once

#include <array>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <vector>

#include "daemon/model/archive.h"
#include "daemon/model/catalog.h"
#include "daemon/model/stack_index.h"

namespace kheat {

// Makes coarser versions of a catalog's stacks and threads, so that rows which differ only in
// detail become equal and can merge (see fold.h).
//
// Folding must not change any module's or built-in's self or total. So every coarse stack keeps the
// leaf's image and built-in, the images_on_stack() of the original, and the built-ins there. Coarse
// entries are appended to the coarsener's own copy of the catalog, so old ids stay valid, and an
// entry that is coarse already is reused.
//
// Whoever packs or rolls up a block makes one for that catalog, and uses it on one thread. It
// passes over the stack nodes in order, once for each kind of result, and remembers the results in
// arrays by id. That costs a few words for each node, and spares it an index of the whole catalog.
class Coarsener {
 public:
  explicit Coarsener(Catalog catalog);

  // The catalog that was given, and after its entries the coarse ones.
  const Catalog& catalog() const { return catalog_; }

  // The same functions, each at kAnyOffset. A script's frames keep their lines.
  StackId functions_only(StackId stack);
  // The stack's outline: one [other] frame for each image and each built-in on it. If the stack
  // serves an interrupt, the interrupt's entry function is the root.
  StackId outline(StackId stack);
  // The outline, and then the leaf function.
  StackId outline_and_leaf(StackId stack);
  // The same, with the innermost script frame and its line after the [other] of its image.
  StackId outline_script_and_leaf(StackId stack);

  ThreadId process(ThreadId thread);
  ThreadId process_name(ThreadId thread);
  ThreadId at_resolution(ThreadId thread, const Resolution& resolution);
  // Stands for all the processes that are too light to keep.
  ThreadId other_process();
  // The same, for the processes of one cgroup.
  ThreadId other_process_beside(ThreadId thread);

  // These give up what history keeps, so they are only for profiles that leave the host.
  ImageId other_image(bool kernel);
  StackId other_stack(bool kernel);  // one [other] frame in that image
  WorkId without_entry(WorkId work);
  WorkId without_builtin(WorkId work);

 private:
  using Memo = std::vector<std::uint32_t>;
  using PairIds = boost::unordered_flat_map<std::uint64_t, std::uint32_t>;

  // Stacks that pass through the same images and built-ins in the same order have one shape, and
  // one outline.
  struct Shape {
    std::uint32_t part = 0;  // of the leaf: see part_of
    FunctionId interrupt_entry = kNone;
    StackId outline = kNone;
  };

  void index_coarse_entries();
  std::uint32_t shape_of(StackId stack);
  std::uint32_t part_of(FrameId frame);
  FrameId anywhere_in(FunctionId function);
  FrameId without_offset(FrameId frame);
  FrameId innermost_script_frame(StackId stack);
  std::uint64_t home_of(FunctionId function) const;
  FrameId other_beside(FunctionId function);
  StackId coarse_stack(StackId caller, FrameId frame);
  ThreadId coarse_thread(Thread thread);
  WorkId coarse_work(const Work& work);
  LabelId other_label();

  Catalog catalog_;
  Memo functions_only_{kNone}, shape_ids_{0}, script_frames_{kNone};  // by stack
  Memo frame_parts_, function_parts_, anywhere_, other_, process_, process_name_;
  StackIndex coarse_stacks_;
  bool has_scripts_ = false;
  std::vector<Shape> shapes_{Shape{}};
  PairIds next_shape_, other_at_home_, coarse_lines_;
  boost::unordered_flat_map<std::array<std::uint32_t, 6>, ThreadId> coarse_threads_;
  boost::unordered_flat_map<std::array<std::uint32_t, 4>, WorkId> coarse_works_;
  LabelId other_label_ = kNone;
  std::array<ImageId, 2> other_images_{};  // of user code, and of the kernel
  std::array<StackId, 2> other_stacks_{};
};

}  // namespace kheat
