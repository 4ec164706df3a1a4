#include "daemon/model/catalog_builder.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "daemon/model/table.h"

namespace kheat {
namespace {

using Path = std::vector<std::uint8_t>;

StackId add_path(CatalogBuilder& builder, const Path& path) {
  StackId stack = kNone;
  for (const unsigned step : path) {
    const ImageId image = builder.image({ImageKind::module, true, std::to_string(step % 3)});
    const FunctionId function = builder.function({image, std::to_string(step % 7)});
    stack = builder.stack(stack, builder.frame(function, step));
  }
  return stack;
}

Path path_of(const Catalog& catalog, StackId stack) {
  Path path;
  for (; stack != kNone; stack = catalog.stacks[stack].caller) {
    RC_ASSERT(catalog.stacks[stack].caller < stack);
    path.insert(path.begin(), catalog.frames[catalog.stacks[stack].frame].offset);
  }
  return path;
}

RC_GTEST_PROP(CatalogBuilder, StacksKeepTheirFramesThroughACopy, (const std::set<Path>& paths)) {
  CatalogBuilder builder;
  std::map<StackId, Path> stacks;
  for (const Path& path : paths) stacks[add_path(builder, path)] = path;
  RC_ASSERT(stacks.size() == paths.size());

  const auto original = builder.finish();
  CatalogCopier copier(*original, builder);
  for (const auto& [id, path] : stacks) {
    const StackId copy = copier.stack(id);
    RC_ASSERT(path_of(builder.catalog(), copy) == path);
    RC_ASSERT(add_path(builder, path) == copy);
  }
}

RC_GTEST_PROP(CatalogBuilder, CopyingAllAddsOnlyWhatIsNew,
              (const std::set<Path>& earlier, const std::set<Path>& later)) {
  const auto fill = [](CatalogBuilder& builder, const std::set<Path>& paths) {
    std::vector<std::pair<StackId, ThreadId>> ids;
    for (const Path& path : paths) {
      const auto tid = static_cast<std::uint32_t>(path.size());
      ids.emplace_back(add_path(builder, path),
                       builder.thread({.tid = tid, .name = builder.label(std::to_string(tid))}));
    }
    return ids;
  };
  CatalogBuilder source;
  const auto originals = fill(source, later);
  CatalogBuilder copied;
  CatalogBuilder direct;
  fill(copied, earlier);
  fill(direct, earlier);
  fill(direct, later);

  CatalogCopier copier(source.catalog(), copied);
  copier.copy_all();
  const auto copies = fill(copied, later);
  for (std::size_t i = 0; i < copies.size(); ++i) {
    RC_ASSERT(copier.stack(originals[i].first) == copies[i].first);
    RC_ASSERT(copier.thread(originals[i].second) == copies[i].second);
  }
  RC_ASSERT(copied.catalog().functions.size() == direct.catalog().functions.size());
  RC_ASSERT(copied.catalog().stacks.size() == direct.catalog().stacks.size());
}

TEST(CatalogBuilder, TextBecomesValidUtf8) {
  CatalogBuilder builder;
  const LabelId label = builder.label("half\xe6");
  EXPECT_EQ(builder.catalog().labels[label], "half\\xe6");
  EXPECT_EQ(builder.label("\xe6 and many more bytes"), builder.label("\\xe6 and many more bytes"));
  EXPECT_EQ(builder.label(""), kNone);
}

TEST(Catalog, CodeWithoutASymbolIsImagePlusOffset) {
  CatalogBuilder builder;
  const FunctionId bare =
      builder.function({builder.image({ImageKind::user, false, "xz"}), "", 0x4a0});
  EXPECT_EQ(builder.catalog().display_name(bare), "xz+0x4a0");
}

TEST(Amounts, AddingMergesExtremesAndBuckets) {
  Amounts sum;
  sum.add({2, 30, 10, 20, {{3, 1}, {5, 1}}});
  sum.add({2, 25, 5, 20, {{1, 1}, {5, 1}}});
  EXPECT_EQ(sum, (Amounts{4, 55, 5, 20, {{1, 1}, {3, 1}, {5, 2}}}));
}

}  // namespace
}  // namespace kheat
