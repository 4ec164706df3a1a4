#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "daemon/model/catalog.h"

namespace kheat {

// Builds a Catalog: equal values get equal ids, and text is made valid UTF-8. One thread at a
// time. Each call costs one hash lookup.
class CatalogBuilder {
 public:
  CatalogBuilder();
  CatalogBuilder(CatalogBuilder&&) noexcept;
  CatalogBuilder& operator=(CatalogBuilder&&) noexcept;
  ~CatalogBuilder();

  // Makes room for what about this many rows refer to, which saves growing step by step.
  void reserve(std::size_t rows);

  ImageId image(Image image);
  FunctionId function(Function function);
  FrameId frame(FunctionId function, std::uint64_t offset, std::uint32_t line = 0);
  StackId stack(StackId caller, FrameId frame);
  ThreadId thread(const Thread& thread);
  // The ids of many, which is quicker than one by one.
  std::vector<ThreadId> threads(std::span<const Thread> threads);
  LabelId label(std::string_view text);
  WorkId work(const Work& work);

  // The [unknown] image of kernel or of user code.
  ImageId unknown_image(bool kernel);
  // A frame that stands for no code, such as kTruncatedName or kUnknownName, in that image.
  FrameId marker(std::string_view name, bool kernel);

  // What has been built so far. References into it last until the next call above.
  const Catalog& catalog() const;

  // Hands over the catalog and starts an empty one.
  std::shared_ptr<const Catalog> finish();
  // The same for a catalog that is not kept long: its tables keep their spare room.
  Catalog take();

 private:
  friend class CatalogCopier;
  struct Tables;
  std::unique_ptr<Tables> tables_;
};

// Copies entries of one catalog into a builder on first use, and remembers their new ids.
// Both must outlive it.
class CatalogCopier {
 public:
  CatalogCopier(const Catalog& from, CatalogBuilder& to);

  // Copies all functions, frames, stacks and threads now. Table by table, lookups do not wait for
  // each other's cache misses, as they do along a stack.
  void copy_all();

  ImageId image(ImageId id);
  FunctionId function(FunctionId id);
  FrameId frame(FrameId id);
  StackId stack(StackId id);
  ThreadId thread(ThreadId id);
  LabelId label(LabelId id);
  WorkId work(WorkId id);

 private:
  void copy_functions();
  void copy_stacks();
  void translate(Function& function);
  Thread with_labels(const Thread& old);

  const Catalog& from_;
  CatalogBuilder& to_;
  std::vector<std::uint32_t> images_, functions_, frames_, stacks_, threads_, labels_, works_;
  std::vector<StackId> uncopied_;
};

}  // namespace kheat
