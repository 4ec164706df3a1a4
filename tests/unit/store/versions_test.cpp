#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "daemon/base/files.h"
#include "daemon/model/bounds.h"
#include "daemon/store/format/metadata_codec.h"
#include "daemon/store/format/window_codec.h"
#include "daemon/store/history/redating.h"
#include "daemon/store/history/sqlite.h"
#include "daemon/store/rollup/packing.h"
#include "tests/unit/store/store_testing.h"

// What format 2 holds, and how it gets on with older and newer data.
namespace kheat {
namespace {

// A second with all that version 2 has room for. With `newer`, also values that no release has yet.
Window second_with_everything(WallTime start, bool newer = false) {
  CatalogBuilder builder;
  const auto frame = [&](Image image, Function function, std::uint32_t line) {
    function.image = builder.image(std::move(image));
    return builder.frame(builder.function(std::move(function)), 0, line);
  };
  const Image python{.kind = ImageKind::user, .name = "python3"};
  const Function knead{
      .name = "knead", .file = builder.label("bake.py"), .language = Language::python};
  const StackId script =
      builder.stack(builder.stack(kNone, frame(python, knead, 12)), frame(python, knead, 70'000));
  const StackId kernel = builder.stack(
      script, frame({ImageKind::vmlinux, true, "vmlinux"},
                    {.name = "ext4_map_blocks", .owner = builder.label("fs/ext4")}, 0));
  const ThreadId thread = builder.thread({7, 7, builder.label("bake"), builder.label("bake")});
  const ImageId vmlinux = builder.catalog().image_of(kernel);

  Window window{.start = start,
                .end = start + kSecond,
                .covered = kSecond,
                .frequency = 99,
                .host = std::make_shared<const Host>(Host{"db1", "6.12.0", "aarch64"}),
                .rows = {{{kernel, thread, vmlinux, 0, Context::syscall}, {3, 30}}}};
  const TableRow fault{
      {.stack = kernel, .thread = thread, .charged = vmlinux, .context = Context::syscall},
      amounts_of(4096)};
  window.tables = {{.measure = {"page-faults", Unit::bytes, kByModule | kByContext},
                    .covered = kSecond,
                    .rows = {fault}},
                   {.measure = kWaits, .covered = kSecond}};
  if (newer) {
    const StackId strange =
        builder.stack(kNone, frame({static_cast<ImageKind>(9), true, "ext4"},
                                   {.name = "f", .language = static_cast<Language>(40)}, 0));
    window.event = static_cast<SamplingEvent>(7);
    window.rows.push_back({{strange, thread, vmlinux, 0, Context::kthread}, {5, 50}});
    window.rows.push_back({{kernel, thread, vmlinux, 1, static_cast<Context>(11)}, {2, 20}});
    window.tables.push_back(
        {.measure = {"joules", static_cast<Unit>(9), 1U << 20U}, .rows = {fault, fault}});
    window.tables.back().rows[1].key.context = static_cast<Context>(11);
    window.bounds[static_cast<Bound>(200)] = 1;
  }
  window.catalog = builder.finish();
  return window;
}

std::string block_holding(const Window& window) {
  return encode_windows(BlockKind::seconds, *window.catalog, {&window, 1}).block;
}

// The same block, with one more column than this release knows.
std::string with_a_new_column(const std::string& block) {
  const OpenBlock open = open_block(block);
  std::vector<ColumnWriter> columns;
  for (ColumnReader column : split_columns(open.payload, 0)) {
    columns.emplace_back();
    while (!column.empty()) columns.back().append(column.take(1));
  }
  columns.emplace_back().text("news");
  return seal_block(open.header, columns);
}

std::string as_version(std::uint16_t version, const std::string& block) {
  BlockHeader header = read_header(block);
  header.version = version;
  return reseal_block(header, block);
}

class Versions : public testing::Test {
 protected:
  void SetUp() override { open_store(options_); }

  void insert(const std::string& block) {
    const BlockHeader header = read_header(block);
    sqlite::Connection connection(database_, "mode=rw");
    connection
        .prepare("INSERT INTO blocks VALUES (NULL, ?, ?, ?, ?, ?, ?, NULL, ?)",
                 {static_cast<std::int64_t>(header.kind), static_cast<std::int64_t>(header.key),
                  ns_of(header.span.from), ns_of(header.span.to), header.entries,
                  static_cast<std::int64_t>(block.size())})
        .bind(7, block)
        .step();
  }

  bool holds(const std::string& block) {
    sqlite::Connection connection(database_, "mode=rw");
    return connection.prepare("SELECT 1 FROM blocks WHERE data = ?").bind(1, block).step();
  }

  std::int64_t version() {
    return sqlite::Connection(database_, "mode=rw").integer("PRAGMA user_version");
  }

  ScratchFolder folder_;
  const std::string database_ = folder_.file("history.db");
  const StoreOptions options_{.state_dir = folder_.path()};
  SyntheticHost host_{{.cpus = 1, .samples = 5}};
};

TEST(Version2, CarriesOwnersLinesLanguagesHostsAndAnyMeasure) {
  std::vector<WindowPtr> windows;
  for (int i = 0; i < 4; ++i) {
    Window window = second_with_everything(kMidnight + i * kSecond);
    if (i == 1) window.host.reset();
    if (i == 3) window.host = std::make_shared<const Host>(Host{"db2", "6.1.0", "x86_64"});
    windows.push_back(std::make_shared<const Window>(std::move(window)));
  }
  const auto read =
      decode_windows(open_block(pack_windows(kTiers[0], windows, Summary::omit).data));
  ASSERT_EQ(read.size(), windows.size());
  for (std::size_t i = 0; i < read.size(); ++i) {
    EXPECT_EQ(spelt_out(read[i]), spelt_out(*windows[i]));
  }
  EXPECT_THAT(spelt_out(read[0]), testing::Contains(testing::HasSubstr("bake.py:70000 1")));
  EXPECT_EQ(read[0].tables[0].measure.unit, Unit::bytes);
  EXPECT_EQ(read[0].tables[0].measure.dimensions, kByModule | kByContext);
  EXPECT_EQ(read[0].tables[1].measure.trace, kWaits.trace);
}

TEST(Version2, TheCommittedRecordingOpensWhole) {
  const auto recording = open_recordings({KHEAT_FIXTURES "/formats/2/everything.kheat"}, false);
  EXPECT_EQ(spelt_out(*scanned(*recording).at(0)), spelt_out(second_with_everything(kMidnight)));
}

TEST(Version2, RollUpsKeepThemToo) {
  Rollup rollup(kTiers[2]);
  for (int i = 0; i < 3; ++i) rollup.add({second_with_everything(kMidnight + i * kSecond)});
  const std::vector<Window> sums = decode_windows(open_block(rollup.finish().data));
  ASSERT_EQ(sums.size(), 1);
  EXPECT_EQ(sums[0].host->architecture, "aarch64");
  EXPECT_EQ(sums[0].tables[0].rows.at(0).amounts.total, 3 * 4096);
  EXPECT_THAT(spelt_out(sums[0]),
              testing::Contains(testing::AllOf(testing::HasSubstr("(fs/ext4 "),
                                               testing::HasSubstr("bake.py:12 1"))));
}

TEST_F(Versions, ValuesOfALaterReleaseArePassedOverAndTheirBlocksKept) {
  const std::string windows =
      with_a_new_column(block_holding(second_with_everything(kMidnight, true)));
  const std::vector<Event> events{{kMidnight, static_cast<EventKind>(30), "frozen"},
                                  {kMidnight, EventKind::load, "ext4", static_cast<ImageKind>(9)}};
  const std::string other_kind =
      seal_block({.kind = static_cast<BlockKind>(12), .span = {kMidnight, kMidnight}}, {});
  for (const std::string& block : {windows, encode_events(1, events), other_kind}) insert(block);
  {
    const std::unique_ptr<Store> store = open_store(options_);
    const WindowPtr read = scanned(*store).at(0);
    ASSERT_EQ(read->rows.size(), 2);
    EXPECT_EQ(read->rows[0].weight.samples + read->rows[1].weight.samples, 8);
    EXPECT_THAT(read->bounds, testing::ElementsAre(testing::Pair(Bound::newer_format, 2)));
    EXPECT_EQ(name_of(read->event), "unknown");
    EXPECT_THAT(spelt_out(*read), testing::Contains(testing::StartsWith("unknown:true:ext4")));
    EXPECT_EQ(read->tables.at(2).lost, 1);
    ASSERT_EQ(store->events(kAllTime).size(), 1);
    EXPECT_EQ(store->events(kAllTime)[0].name, "ext4");

    feed(*store, host_, kMidnight + kSecond, 70);
    store->flush();
    EXPECT_EQ(health_of(*store).counters.at("history.damaged_blocks"), 0);
  }
  for (const std::string& block : {windows, encode_events(1, events), other_kind}) {
    EXPECT_TRUE(holds(block));
  }
}

TEST_F(Versions, BlocksOfALaterVersionAreAGapAndNeverDamage) {
  const std::vector<Event> events{{kMidnight, EventKind::load, "ext4"}};
  const std::vector<std::string> blocks{
      as_version(3, block_holding(second_with_everything(kMidnight))),
      as_version(3, encode_events(1, events)),
      as_version(3, encode_blob({7, "code"}, kMidnight + kDay))};
  for (const std::string& block : blocks) insert(block);
  {
    const std::unique_ptr<Store> store = open_store(options_);
    feed(*store, host_, kMidnight + kSecond, 70);
    store->flush();
    EXPECT_EQ(scanned(*store).size(), 70);
    EXPECT_FALSE(store->blob(7));
    EXPECT_THAT(store->events(kAllTime),
                testing::Contains(testing::Field(&Event::name, "some events cannot be read")));
    store->flush();
    EXPECT_EQ(health_of(*store).counters.at("history.damaged_blocks"), 0);
    EXPECT_THAT(health_of(*store).problems,
                testing::ElementsAre(testing::HasSubstr("newer format")));
  }
  for (const std::string& block : blocks) EXPECT_TRUE(holds(block));
}

TEST(Version2, RedatingLeavesALaterReleasesPayloadAsItIs) {
  const std::string block = as_version(
      3, with_a_new_column(block_holding(second_with_everything(kMidnight + kDay, true))));
  const PackedBlockPtr moved = redated(PackedBlock{block}, {{kMidnight, kMidnight + kDay}, kDay});
  EXPECT_EQ(moved->data.substr(kBlockHeaderSize), block.substr(kBlockHeaderSize));
  EXPECT_EQ(verify_block(moved->data).version, 3);
  EXPECT_EQ(decode_windows(open_block(as_version(2, moved->data))).at(0).start, kMidnight);
}

// The released version refuses a database by its user_version alone.
TEST_F(Versions, AHistoryOfVersion1TakesVersion2AndStaysWhole) {
  write_whole_file(database_, read_file(KHEAT_FIXTURES "/formats/1/history.db").value());
  const std::vector<WindowPtr> old = scanned(*open_store(options_));
  ASSERT_GT(old.size(), 2);
  EXPECT_EQ(version(), 1);

  const Window added = second_with_everything(old.back()->end);
  open_store(options_)->append(added);
  EXPECT_EQ(version(), 2);
  const std::vector<WindowPtr> both = scanned(*open_store(options_));
  ASSERT_EQ(both.size(), old.size() + 1);
  for (std::size_t i = 0; i < old.size(); ++i) EXPECT_EQ(spelt_out(*both[i]), spelt_out(*old[i]));
  EXPECT_EQ(spelt_out(*both.back()), spelt_out(added));
}

}  // namespace
}  // namespace kheat
