#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <vector>

#include "daemon/model/catalog_builder.h"
#include "daemon/store/archive.h"

namespace kheat {

// Makes coarser versions of stacks and threads, in the builder that holds them. Each keeps the
// leaf's image and images_on_stack, so no module's self or total changes. Results are remembered:
// the cost is one step per stack node, however many rows share it. One thread at a time.
class Coarsener {
 public:
  explicit Coarsener(CatalogBuilder& builder) : builder_(builder) {}

  // The same functions, each at kAnyOffset.
  StackId functions_only(StackId stack);
  // One [other] frame for each image, under the entry of the interrupt that is served, if any.
  StackId outline(StackId stack);
  // The outline, and then the leaf function.
  StackId outline_and_leaf(StackId stack);

  ThreadId process(ThreadId thread);
  ThreadId process_name(ThreadId thread);
  ThreadId at_resolution(ThreadId thread, const Resolution& resolution);
  // Stands for all the processes that are too light to keep.
  ThreadId other_process();

 private:
  using Memo = std::vector<std::uint32_t>;

  // Stacks that pass through the same images in the same order have one shape, and one outline.
  struct Shape {
    std::uint32_t part = 0;  // of the leaf: see part_of
    FunctionId interrupt_entry = kNone;
    StackId outline = kNone;
  };

  template <typename Step>
  std::uint32_t along_stack(Memo& memo, StackId stack, Step step);
  std::uint32_t shape_of(StackId stack);
  std::uint32_t part_of(FunctionId function);
  FrameId anywhere_in(FunctionId function);
  FrameId other_in(ImageId image);

  CatalogBuilder& builder_;
  Memo functions_only_, shape_ids_, with_leaf_, parts_, anywhere_, other_, process_, process_name_;
  std::vector<Shape> shapes_{Shape{}};
  boost::unordered_flat_map<std::uint64_t, std::uint32_t> next_shape_;
  std::vector<StackId> pending_;
  ThreadId other_process_ = kNone;
};

}  // namespace kheat
