#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include "common/text.h"
#include "daemon/store/format/limits.h"
#include "daemon/store/format/metadata_codec.h"
#include "daemon/store/format/window_codec.h"
#include "daemon/store/rollup/packing.h"
#include "tests/unit/store/store_testing.h"

namespace kheat {
namespace {

std::string block_of(const Window& window) {
  return encode_windows(BlockKind::seconds, *window.catalog, {&window, 1}).block;
}

Window window_with_depth(std::size_t depth, const std::string& name = "f") {
  CatalogBuilder builder;
  StackId stack = kNone;
  for (std::size_t i = 0; i < depth; ++i) stack = builder.stack(stack, builder.marker(name, true));
  return {.start = kMidnight,
          .end = kMidnight + kSecond,
          .catalog = builder.finish(),
          .rows = {{{.stack = stack}, {1, 1}}}};
}

TEST(BlockFormat, WindowsComeBackWhole) {
  for (const bool cycles : {false, true}) {
    SyntheticHost host({.cpus = 3, .cycles = cycles, .traces = true});
    std::vector<WindowPtr> windows;
    for (int i = 0; i < 3; ++i) {
      Window window = host.window(kMidnight + 2 * kSecond * i, 700 * kMillisecond);
      window.scoped = i == 1;
      window.kernel_hidden = i == 2;
      window.without_nmi = i == 1;
      if (i != 1) window.left_out = {2, 3, 700, kAnyCpu};
      window.cpus[1].steal = 12345ns;
      window.cpus[2].unseen = 7;
      if (i != 0) {
        window.rates = {5, 299};
        window.cpus[2].missing = 70ms;
      }
      windows.push_back(std::make_shared<const Window>(std::move(window)));
    }
    const auto read =
        decode_windows(open_block(pack_windows(kTiers[0], windows, Summary::omit).data));
    ASSERT_EQ(read.size(), windows.size());
    for (std::size_t i = 0; i < read.size(); ++i) {
      EXPECT_EQ(spelt_out(read[i]), spelt_out(*windows[i]));
    }
  }
}

TEST(BlockFormat, ACatalogKeepsNothingOfTheOneWhoseMemoryItTakesOver) {
  CatalogBuilder builder;
  Window rich{.start = kMidnight, .end = kMidnight + kSecond};
  for (std::uint32_t i = 1; i <= 300; ++i) {
    const LabelId text = builder.label(fmt::format("a label that is too long to be inline {}", i));
    const FunctionId function = builder.function({.image = builder.unknown_image(true),
                                                  .name = "f",
                                                  .offset = i,
                                                  .owner = text,
                                                  .file = text,
                                                  .language = Language::python});
    rich.rows.push_back({{.stack = builder.stack(kNone, builder.frame(function, i, i)),
                          .thread = builder.thread({i, i, text, text, text, text, text, true}),
                          .work = builder.work({.entry = text})},
                         {1, 1}});
  }
  rich.catalog = builder.finish();

  CatalogPool catalogs;
  const Function* memory = nullptr;
  for (const Window& window : {rich, SyntheticHost({}).window(kMidnight), window_with_depth(3)}) {
    const OpenBlock block = open_block(block_of(window));
    decode_each_window(block, {}, catalogs, [&](const Window& read) {
      EXPECT_EQ(*read.catalog, *decode_windows(block).at(0).catalog);
      if (memory == nullptr) memory = read.catalog->functions.data();
      EXPECT_EQ(read.catalog->functions.data(), memory);
      return true;
    });
  }
  EXPECT_NE(memory, nullptr);
}

RC_GTEST_PROP(BlockFormat, AnyOffsetsWeightsAndNamesComeBack, ()) {
  CatalogBuilder builder;
  Window window{.start = kMidnight, .end = kMidnight + 1ns};
  std::vector<StackId> stacks{kNone};
  for (const auto& name : *rc::gen::resize(12, rc::gen::arbitrary<std::vector<std::string>>())) {
    const auto number = [] { return *rc::gen::resize(100, rc::gen::arbitrary<std::uint64_t>()); };
    const ImageId image = builder.image({.kind = ImageKind::user, .name = name.substr(0, 1)});
    const FunctionId function = builder.function({image, name, number(), 7, number()});
    const FrameId frame = builder.frame(function, name.size() % 3 == 0 ? kAnyOffset : number() / 4);
    stacks.push_back(builder.stack(*rc::gen::elementOf(stacks), name.empty() ? kNone : frame));
    window.rows.push_back(
        {{stacks.back(),
          builder.thread({static_cast<std::uint32_t>(number()), 3, builder.label(name)}), image,
          static_cast<std::uint16_t>(number()), Context::guest},
         {number(), static_cast<std::int64_t>(number() >> 8U), number()}});
  }
  window.catalog = builder.finish();
  RC_ASSERT(spelt_out(decode_windows(open_block(block_of(window))).at(0)) == spelt_out(window));
}

TEST(BlockFormat, EveryChangedByteAndEveryCutIsNoticed) {
  const std::string block = block_of(SyntheticHost({.cpus = 1, .samples = 3}).window(kMidnight));
  for (std::size_t i = 0; i < block.size(); ++i) {
    std::string changed = block;
    changed[i] = static_cast<char>(changed[i] ^ 1 << i % 8);
    EXPECT_THROW(open_block(changed), DamagedBlock) << i;
    EXPECT_THROW(open_block(block.substr(0, i)), DamagedBlock) << i;
  }
}

// The checksum is no defence against a file made on purpose.
TEST(BlockFormat, AChangedPayloadNeverYieldsAnIdOutOfRange) {
  const Window window = SyntheticHost({.cpus = 1, .samples = 2, .traces = true}).window(kMidnight);
  const OpenBlock sound = open_block(block_of(window));
  int refused = 0;
  for (std::size_t i = 0; i < sound.payload.size(); ++i) {
    OpenBlock block = sound;
    block.payload[i] = static_cast<char>(block.payload[i] + (i % 2 == 0 ? 1 : 100));
    try {
      for (const Window& read : decode_windows(block)) {
        const Catalog& catalog = *read.catalog;
        for (const Row& row : read.rows) {
          const Frame& leaf = catalog.frames.at(catalog.stacks.at(row.stack).frame);
          const Function& function = catalog.functions.at(leaf.function);
          EXPECT_LT(std::max(function.image, row.charged), catalog.images.size());
          EXPECT_LT(catalog.threads.at(row.thread).name, catalog.labels.size());
          EXPECT_EQ(function.name, valid_utf8(function.name));
        }
      }
    } catch (const DamagedBlock&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 50);
}

TEST(BlockFormat, SizesAreCheckedBeforeAnythingIsAllocated) {
  const std::string block = block_of(window_with_depth(1));
  BlockHeader header = read_header(block);
  header.payload_size = UINT32_MAX;
  EXPECT_THROW(open_block(reseal_block(header, block)), DamagedBlock);
  header.payload_size = limits::kPayloadBytes;
  EXPECT_THROW(open_block(reseal_block(header, block)), DamagedBlock);

  for (const std::uint64_t claimed : {std::uint64_t{1000}, std::uint64_t{1} << 40U}) {
    std::vector<ColumnWriter> columns(40);
    columns[0].number(claimed);
    EXPECT_THROW(decode_windows(open_block(seal_block({}, columns))), DamagedBlock);
  }
}

TEST(BlockFormat, WhatExceedsALimitIsFoldedOrCutAndNeverUnreadable) {
  const auto deep = std::make_shared<const Window>(window_with_depth(2 * limits::kStackDepth));
  EXPECT_THROW(block_of(*deep), BlockTooLarge);
  const PackedBlock packed = pack_windows(kTiers[0], {&deep, 1}, Summary::omit);
  EXPECT_EQ(decode_windows(open_block(packed.data)).at(0).rows.at(0).weight, deep->rows[0].weight);

  std::string name = "x";
  while (name.size() < 2 * limits::kLongestText) name += "é";
  const Window read = decode_windows(open_block(block_of(window_with_depth(1, name)))).at(0);
  EXPECT_EQ(read.catalog->functions.at(1).name, name.substr(0, limits::kLongestText - 1));
}

TEST(BlockFormat, EventsBlobsAndInventoriesComeBack) {
  const std::vector<Event> events{
      {kMidnight + 5ns, EventKind::load, "zfs", ImageKind::module, 0ns, {{"by", "modprobe\n"}}},
      {kMidnight, EventKind::gap, "samples", ImageKind::unknown, kHour}};
  const OpenBlock block = open_block(encode_events(9, events));
  EXPECT_EQ(decode_events(block), events);
  EXPECT_EQ(block.header.span, (TimeRange{kMidnight, kMidnight + kHour}));

  const Blob blob{UINT64_MAX, std::string("\x90\0\xff", 3)};
  EXPECT_EQ(decode_blob(open_block(encode_blob(blob, kMidnight))), blob.content);

  const Inventory inventory{
      100 * kMillisecond, {{"host", "db1"}}, {{ImageKind::bpf, "count", kMidnight, {{"id", "7"}}}}};
  EXPECT_EQ(decode_inventory(open_block(encode_inventory(inventory))), inventory);
}

TEST(BlockFormat, ColumnsThatALaterReleaseAddsArePassedOver) {
  std::vector<ColumnWriter> columns(3);
  columns[0].bytes("code");
  columns[2].text("news");
  EXPECT_EQ(decode_blob(open_block(seal_block({.kind = BlockKind::blob}, columns))), "code");
}

}  // namespace
}  // namespace kheat
