// push make DIR CPUS   fills DIR with two minutes of a host whose CPUs are all busy
// push ask DIR JOB     does one job on them, and prints its cost as JSON
//
// The jobs are `push`, a minute's OTLP request; `late`, the same from a backlog; and `scrape`, the
// pprof of 14 s.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdio>
#include <set>

#include "common/error.h"
#include "common/text.h"
#include "daemon/base/allocator.h"
#include "daemon/base/memory_meter.h"
#include "daemon/export/pprof.h"
#include "daemon/push/batch.h"
#include "daemon/store/store.h"
#include "kheat/v1/otlp.pb.h"
#include "kheat/v1/pprof.pb.h"
#include "tests/unit/store/synthetic_host.h"

#include <google/protobuf/io/gzip_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

namespace kheat::push_bench {
namespace {

constexpr WallTime kStart = WallTime(1'798'156'800s);
constexpr Nanos kLength = 2 * kMinute;

// The made-up host has no works, and labels are much of a profile. So each kernel function stands
// for one of 8 subsystems and one of 24 system calls.
Window with_works(Window window) {
  Catalog catalog = *window.catalog;
  for (unsigned i = 0; i < 24; ++i) {
    catalog.labels.push_back(fmt::format("call_{}", i));
    catalog.works.push_back({.subsystem = static_cast<Subsystem>(1 + i % 8),
                             .entry = static_cast<LabelId>(catalog.labels.size() - 1)});
  }
  for (Row& row : window.rows) {
    const std::string& leaf = catalog.functions[catalog.function_of(row.stack)].name;
    if (in_kernel(row.context)) row.work = 1 + std::hash<std::string>()(leaf) % 24;
  }
  window.catalog = std::make_shared<const Catalog>(std::move(catalog));
  return window;
}

void make(const std::string& directory, unsigned cpus) {
  SyntheticHost host({.cpus = cpus,
                      .samples = 99,
                      .programs = std::max(cpus / 2, 4U),
                      .threads = cpus > 64 ? 50'000 : 48 * cpus,
                      .functions = 1500,
                      .stacks = 5000});
  const auto store = open_store({.state_dir = directory}, kStart);
  for (WallTime at = kStart; at < kStart + kLength; at += kSecond) {
    store->append(with_works(host.window(at)));
  }
  store->flush();
}

template <typename Message>
Message gunzipped(const std::string& file) {
  google::protobuf::io::ArrayInputStream packed(file.data(), static_cast<int>(file.size()));
  google::protobuf::io::GzipInputStream plain(&packed);
  Message message;
  if (!message.ParseFromZeroCopyStream(&plain)) throw Error("the profile cannot be read");
  return message;
}

std::string body_for(const Store& store, std::string_view job) {
  if (job == "scrape") return scraped_pprof({store, {kStart, kStart + 14 * kSecond}});
  const auto limit = [](WallTime start) { return start + kMinute; };
  const BatchRequest request{kStart, limit, kPushLimits, {}, job == "late"};
  return read_batch(store, request).batch.value_or(Batch{}).body.gzipped;
}

std::string otlp_figures(const std::string& body) {
  const auto request = gunzipped<otlp::Request>(body);
  const otlp::Dictionary& all = request.dictionary();
  const auto is_other = [&](int location) {
    return all.strings(all.functions(all.locations(location).lines(0).function()).name_text()) ==
           kOtherName;
  };
  int samples = 0;
  Nanos whole{};
  Nanos folded{};
  for (const otlp::ResourceProfiles& resource : request.resources()) {
    for (const otlp::Sample& sample : resource.scopes(0).profiles(0).samples()) {
      ++samples;
      whole += Nanos(sample.values(0));
      if (std::ranges::any_of(all.stacks(sample.stack()).locations(), is_other)) {
        folded += Nanos(sample.values(0));
      }
    }
  }
  return fmt::format(R"("plain": {}, "samples": {}, "folded": {})", request.ByteSizeLong(), samples,
                     ratio(folded, whole));
}

std::string pprof_figures(const std::string& file) {
  const auto profile = gunzipped<pprof::Profile>(file);
  std::set<std::string> label_sets;
  std::int64_t samples = 0;
  for (const pprof::Sample& sample : profile.samples()) {
    std::string labels;
    for (const pprof::Label& label : sample.labels()) labels += label.SerializeAsString();
    label_sets.insert(labels);
    samples += sample.values(0);
  }
  std::vector<std::string> comments;
  for (const std::int64_t index : profile.comment_text()) {
    comments.push_back(profile.strings(static_cast<int>(index)));
  }
  return fmt::format(
      R"("plain": {}, "samples": {}, "label_sets": {}, "total": {}, "comments": "{}")",
      profile.ByteSizeLong(), profile.samples_size(), label_sets.size(), samples,
      fmt::join(comments, " "));
}

void ask(const std::string& directory, std::string_view job) {
  const auto store = open_store({.state_dir = directory}, kStart + kLength);
  store->flush();
  MemoryBudget budget;
  budget.set_limit(UINT32_MAX);
  const MemoryMeter meter(budget);
  const Nanos cpu_before = read_clock(CLOCK_THREAD_CPUTIME_ID);
  const std::string body = body_for(*store, job);
  fmt::print(R"({{"cpu_ms": {}, "mb": {}, "bytes": {}, )",
             to_millis(read_clock(CLOCK_THREAD_CPUTIME_ID) - cpu_before),
             static_cast<double>(meter.peak()) / 1e6, body.size());
  fmt::print("{}}}", job == "scrape" ? pprof_figures(body) : otlp_figures(body));
}

}  // namespace
}  // namespace kheat::push_bench

int main(int argc, char** argv) try {
  if (argc != 4) return 2;
  kheat::size_heap_for(64);
  if (std::string_view(argv[1]) == "make") {
    kheat::push_bench::make(argv[2], kheat::parse_integer<unsigned>(argv[3]).value_or(1));
  } else {
    kheat::push_bench::ask(argv[2], argv[3]);
  }
  return 0;
} catch (const std::exception& error) {
  static_cast<void>(std::fputs(error.what(), stderr));
  return 1;
}
