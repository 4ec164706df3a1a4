#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include "daemon/model/signs.h"
#include "daemon/store/format/window_codec.h"
#include "daemon/store/rollup/packing.h"
#include "tests/unit/store/store_testing.h"

// What findings and groupings need of a block: works, threads' places and host facts.
namespace kheat {
namespace {

Window second_of_a_worker(WallTime start, const HostFacts& facts) {
  CatalogBuilder builder;
  const StackId stack = builder.stack(kNone, builder.marker("f", true));
  const ThreadId thread = builder.thread({.pid = 5,
                                          .cgroup = builder.label("/web"),
                                          .container = builder.label("nginx"),
                                          .pod = builder.label("shop/web-0"),
                                          .on_behalf = true});
  Window window{.start = start, .end = start + kSecond, .covered = kSecond, .facts = facts};
  for (const char* call : {"read", "write"}) {
    const WorkId work =
        builder.work({Subsystem::filesystem, builder.image({ImageKind::builtin, true, "ext4"}),
                      builder.label(call), kReclaims | 1U << 31U});
    window.rows.push_back({{stack, thread, kNone, 0, Context::syscall, work}, {1, 10}});
  }
  window.catalog = builder.finish();
  return window;
}

TEST(BlockFormat, ARollUpKeepsWorksAndPlacesAndAddsUpFacts) {
  Rollup rollup(kTiers[2]);
  for (int i = 0; i < 3; ++i) {
    rollup.add({second_of_a_worker(
        kMidnight + i * kSecond,
        {{{FactKind::forks}, 7}, {{FactKind::clocksource, i == 0 ? "tsc" : "hpet"}, 1}})});
  }
  const Window sum = decode_windows(open_block(rollup.finish().data)).at(0);
  EXPECT_EQ(sum.facts, (HostFacts{{{FactKind::forks}, 21},
                                  {{FactKind::clocksource, "tsc"}, 1},
                                  {{FactKind::clocksource, "hpet"}, 2}}));
  const Catalog& catalog = *sum.catalog;
  std::map<std::string, std::uint64_t> calls;
  for (const Row& row : sum.rows) {
    const Work& work = catalog.works[row.work];
    calls[catalog.labels[work.entry]] += row.weight.samples;
    EXPECT_EQ(work.subsystem, Subsystem::filesystem);
    EXPECT_EQ(catalog.images[work.builtin].name, "ext4");
    EXPECT_EQ(work.signs, kReclaims | 1U << 31U);
    const Thread& thread = catalog.threads[row.thread];
    EXPECT_EQ(catalog.labels[thread.container] + ' ' + catalog.labels[thread.pod],
              "nginx shop/web-0");
    EXPECT_TRUE(thread.on_behalf);
  }
  EXPECT_THAT(calls, testing::ElementsAre(testing::Pair("read", 3), testing::Pair("write", 3)));
}

RC_GTEST_PROP(BlockFormat, AnyFactsComeBackAlsoThoseOfALaterRelease, ()) {
  std::vector<WindowPtr> windows;
  for (int i = 0; i < 4; ++i) {
    HostFacts facts;
    for (int left = *rc::gen::inRange(0, 5); left > 0; --left) {
      const Fact fact{static_cast<FactKind>(*rc::gen::inRange(5, 10)),
                      *rc::gen::element<std::string>("", "/a", "/b")};
      facts[fact] = *rc::gen::arbitrary<std::uint64_t>();
    }
    windows.push_back(
        std::make_shared<const Window>(second_of_a_worker(kMidnight + i * kSecond, facts)));
  }
  const auto read =
      decode_windows(open_block(pack_windows(kTiers[0], windows, Summary::omit).data));
  for (std::size_t i = 0; i < windows.size(); ++i) RC_ASSERT(read.at(i).facts == windows[i]->facts);
}

}  // namespace
}  // namespace kheat
