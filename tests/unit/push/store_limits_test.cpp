#include <fmt/format.h>
#include <gmock/gmock.h>

#include <random>
#include <set>

#include "daemon/export/export.h"
#include "daemon/export/otlp.h"
#include "daemon/export/pprof.h"
#include "kheat/v1/pprof.pb.h"
#include "tests/unit/push/decoded.h"
#include "tests/unit/query/past.h"

namespace kheat {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::Key;
using testing::Not;
using testing::Pair;

struct Scraped {
  explicit Scraped(const std::string& file) : profile(gunzipped<pprof::Profile>(file)) {
    for (const pprof::Sample& sample : profile.samples()) {
      Labels labels;
      for (const pprof::Label& label : sample.labels()) {
        labels[text(label.key_text())] =
            label.number() != 0 ? std::to_string(label.number()) : text(label.value_text());
      }
      for (const auto& [key, value] : labels) totals[key][value] += sample.values(0);
      label_sets.insert(labels);
      std::string stack;
      for (const std::uint64_t id : sample.locations()) {
        const auto& line = profile.locations().at(static_cast<int>(id) - 1).lines().at(0);
        stack.insert(
            0,
            text(profile.functions().at(static_cast<int>(line.function()) - 1).name_text()) + ' ');
      }
      stacks[stack] += sample.values(0);
      nanoseconds += sample.values(1);
    }
  }
  const std::string& text(std::int64_t index) const {
    return profile.strings().at(static_cast<int>(index));
  }

  pprof::Profile profile;
  std::map<std::string, std::map<std::string, std::int64_t>> totals;  // by label, and its value
  std::map<std::string, std::int64_t> stacks;
  std::set<Labels> label_sets;
  std::int64_t nanoseconds = 0;
};

TEST(ScrapedPprof, ProfileThatFitsHasAllThatAnExportHas) {
  Past past;
  past.add({{"app:main app:f@64+5 __x64_sys_read=entry xfs/xfs_read=filesystem", 3},
            {"app:main app:f@64+9", 2, Context::user, 7, "other"}});
  Scraped scraped(scraped_pprof(past.input()));
  const Scraped exported(export_pprof({}, past.input()).content());
  EXPECT_EQ(scraped.stacks, exported.stacks);
  EXPECT_EQ(scraped.label_sets, exported.label_sets);
  EXPECT_EQ(scraped.profile.locations_size(), exported.profile.locations_size());
  EXPECT_EQ(scraped.profile.comment_text_size(), exported.profile.comment_text_size());
}

TEST(ScrapedPprof, AnyProfileKeepsWithinItsLimitsWithTheSameTotals) {
  for (unsigned seed = 1; seed <= 9; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto below = [&](unsigned most) { return static_cast<unsigned>(random() % most); };
    const unsigned modules = seed % 3 == 0 ? 400 : 5;
    const unsigned processes = 1 + below(1000);
    std::vector<Samples> samples;
    for (int i = 0; i < 1200; ++i) {
      const unsigned pid = 1 + below(processes);
      const bool user = below(3) == 0;
      std::string stack = fmt::format("app{0}:main app{0}:f{1}", below(modules), below(300));
      if (!user) {
        stack += fmt::format(" __x64_sys_c{}=entry m{}/g{}={}", below(20), below(modules),
                             below(50), below(2) == 0 ? "network" : "memory");
      }
      samples.push_back({stack, 1 + below(9), user ? Context::user : Context::syscall, pid,
                         fmt::format("p{}", pid % 300), fmt::format("/c{}", pid % 100)});
    }
    Past past;
    past.add(samples);
    const StoreLimits limits{
        .samples = 200 + below(800), .bytes = 20'000 + below(40'000), .label_sets = 200};
    Scraped scraped(scraped_pprof(past.input(), limits));
    Scraped whole(export_pprof({}, past.input()).content());
    EXPECT_LE(scraped.profile.samples_size(), static_cast<int>(limits.samples));
    EXPECT_LE(scraped.profile.ByteSizeLong(), limits.bytes);
    EXPECT_LE(scraped.label_sets.size(), limits.label_sets);
    EXPECT_EQ(scraped.nanoseconds, whole.nanoseconds);
    EXPECT_EQ(scraped.totals["context"], whole.totals["context"]);
    EXPECT_EQ(scraped.totals["subsystem"], whole.totals["subsystem"]);
    EXPECT_EQ(scraped.totals["module"] == whole.totals["module"], modules == 5);
    // No name gains time that was not its own.
    for (const auto& [label, totals] : scraped.totals) {
      for (const auto& [value, total] : totals) {
        EXPECT_TRUE(value == kOtherName || total <= whole.totals[label][value]) << label << value;
      }
    }
  }
}

TEST(ScrapedPprof, HeavyStacksKeepEverythingAndACommentSaysWhatOthersLost) {
  std::vector<Samples> samples{{"app:main app:hot", 3000, Context::user, 9999, "hog"}};
  for (unsigned i = 0; i < 1000; ++i) {
    samples.push_back({fmt::format("app:main app:f{} app:leaf", i), 1, Context::user, i + 1});
  }
  Past past;
  past.add(samples);
  Scraped scraped(scraped_pprof(past.input(), {.samples = 300, .label_sets = 200}));
  EXPECT_EQ(scraped.stacks["main hot "], 3000);
  EXPECT_EQ(scraped.totals["pid"]["9999"], 3000);
  EXPECT_EQ(scraped.totals["process"]["worker"], 1000);
  const double folded = static_cast<double>(scraped.stacks["[other] leaf "]);
  EXPECT_GT(folded, 700);
  EXPECT_THAT(scraped.text(*scraped.profile.comment_text().rbegin()),
              HasSubstr(fmt::format("{:.1f}% of the time", folded / 40)));
}

TEST(ScrapedPprof, DeepStackLosesItsRootAndLongLabelItsEnd) {
  std::string cgroup = "/x";
  while (cgroup.size() < 3000) cgroup += "é";
  Past past;
  past.add({{.stack = "a b c d e f", .cgroup = cgroup}, {"a b c d"}, {"a b c d e"}});
  Scraped scraped(scraped_pprof(past.input(), {.depth = 4}));
  EXPECT_THAT(scraped.stacks,
              ElementsAre(Key("[truncated] c d e "), Key("[truncated] d e f "), Key("a b c d ")));
  EXPECT_EQ(scraped.totals["cgroup"][cgroup.substr(0, 2044) + "..."], 1);
}

TEST(StoreProfile, FoldsAlongTheWayWithTheSameTotal) {
  CatalogBuilder builder;
  const ImageId image = builder.image({ImageKind::user, false, "app"});
  std::vector<FrameId> frames;
  frames.reserve(450);
  for (int i = 0; i < 450; ++i) {
    frames.push_back(builder.frame(builder.function({image, fmt::format("f{}", i)}), 0));
  }
  std::vector<Row> rows;
  for (const FrameId caller : frames) {
    for (const FrameId leaf : frames) {
      rows.push_back({{.stack = builder.stack(builder.stack(kNone, caller), leaf)}, {1, 10}});
    }
  }
  StoreProfile profile({.samples = 2000}, StoreProfile::Detail::functions);
  profile.enter(builder.catalog());
  profile.add({}, rows);
  EXPECT_TRUE(profile.is_folded());
  std::map<std::string, std::int64_t> leaves;
  profile.encode([&](const Catalog& catalog, std::span<const Row> folded) {
    EXPECT_LE(folded.size(), 2000U);
    for (const Row& row : folded) {
      leaves[catalog.display_name(catalog.function_of(row.stack))] += row.weight.value;
    }
    return 0;
  });
  EXPECT_EQ(leaves.size(), 450U);
  EXPECT_THAT(leaves, testing::Each(Pair(testing::_, 4500)));
}

TEST(StoreProfile, DeepStacksThatShareNothingAreFoldedToTheByteLimit) {
  CatalogBuilder builder;
  const ImageId image = builder.image({ImageKind::user, false, "app"});
  const FrameId again = builder.frame(builder.function({image, "again"}), 0);
  std::vector<Row> rows;
  for (int i = 0; i < 600; ++i) {
    StackId stack =
        builder.stack(kNone, builder.frame(builder.function({image, fmt::format("f{}", i)}), 0));
    for (int depth = 0; depth < 900; ++depth) stack = builder.stack(stack, again);
    rows.push_back({{.stack = stack}, {1, 10}});
  }
  StoreProfile profile({.bytes = 100'000}, StoreProfile::Detail::functions);
  profile.enter(builder.catalog());
  profile.add({}, rows);
  EXPECT_TRUE(profile.is_folded());
  const OtlpBody body = encode_otlp(profile, {});
  EXPECT_LE(body.plain_bytes, 100'000U);
  EXPECT_GT(body.plain_bytes, 30'000U);
  std::int64_t total = 0;
  for_each_sample(gunzipped<otlp::Request>(body.gzipped),
                  [&](const otlp::Sample& sample, const Labels&) { total += sample.values(0); });
  EXPECT_EQ(total, 6000);
}

otlp::Request pushed_from(const Past& past) {
  StoreProfile profile({}, StoreProfile::Detail::functions);
  scan_rows(past.input(), {}, {}, profile);
  const OtlpHeader header{{"db1", "6.12.1", "aarch64"}, past.input().range, 100};
  return gunzipped<otlp::Request>(encode_otlp(profile, header).gzipped);
}

TEST(Otlp, SampleHasItsNamesAndAttributesAndEachTableStartsWithNone) {
  Past past;
  past.add({{"run|/a.py|3|5 __x64_sys_read=entry xfs/xfs_read@64=filesystem+5", 3},
            {"run|/a.py|3|5 __x64_sys_read=entry xfs/xfs_read@64=filesystem+9", 4, Context::syscall,
             2}});
  const otlp::Request request = pushed_from(past);
  const otlp::Dictionary& all = request.dictionary();
  EXPECT_EQ(all.strings(0).size() + all.mappings(0).ByteSizeLong() + all.stacks(0).ByteSizeLong() +
                all.locations(0).ByteSizeLong() + all.functions(0).ByteSizeLong() +
                all.attributes(0).ByteSizeLong(),
            0U);
  std::vector<std::string> frames;
  for_each_sample(request, [&](const otlp::Sample& sample, const Labels& labels) {
    EXPECT_THAT(sample.values(), ElementsAre(70'000'000));
    EXPECT_EQ(labels, (Labels{{"host.name", "db1"},
                              {"host.arch", "arm64"},
                              {"os.type", "linux"},
                              {"os.version", "6.12.1"},
                              {"process.title", "worker"},
                              {"kheat.cgroup", "/"},
                              {"kheat.context", "syscall"},
                              {"kheat.module", "xfs"},
                              {"kheat.subsystem", "filesystem"},
                              {"kheat.syscall", "read"}}));
    for (const int index : all.stacks(sample.stack()).locations()) {
      const otlp::Location& at = all.locations(index);
      const otlp::Function& function = all.functions(at.lines(0).function());
      frames.push_back(fmt::format(
          "{} {} {} {}:{}", all.attributes(at.attributes(0)).value().text(),
          all.strings(all.mappings(at.mapping()).file_text()), all.strings(function.name_text()),
          all.strings(function.file_text()), at.lines(0).line()));
    }
  });
  EXPECT_THAT(frames, ElementsAre("kernel xfs xfs_read :0", "kernel vmlinux __x64_sys_read :0",
                                  "cpython [python] run /a.py:5"));
}

TEST(Otlp, EachContainerIsAResourceAndAnIdNeverPassesForAName) {
  const std::string uid = "1b2c3d4e-0000-0000-0000-000000000000";
  const std::string id(64, 'a');
  const std::string in_pod = fmt::format("/kubepods/burstable/pod{}/{}", uid, id);
  Past past;
  Window& window =
      past.add({{.stack = "f", .count = 1, .cgroup = in_pod},
                {.stack = "f", .count = 2, .cgroup = "/docker/" + std::string(64, 'b')},
                {.stack = "f", .count = 3, .cgroup = "/lxc.payload.web"},
                {.stack = "f", .count = 4}});
  Catalog named = *window.catalog;
  named.labels.insert(named.labels.end(), {"nginx", "shop/web-0"});
  Thread& thread = named.threads[window.rows[0].thread];
  thread.pod = static_cast<LabelId>(named.labels.size() - 1);
  thread.container = thread.pod - 1;
  window.catalog = std::make_shared<Catalog>(named);

  const otlp::Request request = pushed_from(past);
  std::map<std::int64_t, Labels> seen;
  for_each_sample(request, [&](const otlp::Sample& sample, const Labels& labels) {
    seen[sample.values(0) / 10'000'000] = labels;
  });
  EXPECT_THAT(seen[1], IsSupersetOf(Labels{{"host.name", "db1"},
                                           {"container.name", "nginx"},
                                           {"container.id", id},
                                           {"k8s.container.name", "nginx"},
                                           {"k8s.namespace.name", "shop"},
                                           {"k8s.pod.name", "web-0"},
                                           {"k8s.pod.uid", uid}}));
  EXPECT_THAT(seen[2], Not(testing::Contains(Key("container.name"))));
  EXPECT_EQ(seen[2]["container.id"], std::string(64, 'b'));
  EXPECT_EQ(seen[3]["container.name"], "web");
  EXPECT_THAT(seen[4], Not(testing::Contains(Key(HasSubstr("container")))));
  std::set<std::string> ids;
  for (const auto& resource : request.resources()) ids.insert(resource.scopes(0).profiles(0).id());
  EXPECT_EQ(ids.size(), 4U);
}

}  // namespace
}  // namespace kheat
