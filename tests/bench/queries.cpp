// Times the views over generated windows in memory, and writes a report of 100,000 distinct stacks.
//
//   queries REPORT.html     prints "name milliseconds..." for each view

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <fstream>
#include <functional>
#include <random>
#include <unordered_map>

#include "daemon/export/export.h"
#include "daemon/model/catalog_builder.h"
#include "daemon/model/work.h"
#include "daemon/query/findings/why.h"
#include "daemon/query/views/views.h"

namespace kheat {
namespace {

constexpr WallTime kFirstSecond = WallTime(1'800'000'000s);
constexpr int kSeconds = 10;
constexpr int kSamplesPerSecond = 99;

// Ten seconds of a host on which every CPU is busy, each window with its own catalog. Stacks are 10
// to 41 deep over 20,000 functions.
class BusyHost : public Archive {
 public:
  // With `paths` at 0, hardly two stacks are the same. Otherwise a few of that many are hot.
  BusyHost(std::uint16_t cpus, unsigned paths) : paths_(paths) {
    for (int second = 0; second < kSeconds; ++second) windows_.push_back(window_at(second, cpus));
  }

  QueryInput input() const { return {*this, *extent()}; }

  std::optional<TimeRange> extent() const override {
    return TimeRange{kFirstSecond, kFirstSecond + kSeconds * kSecond};
  }
  Resolution resolution(TimeRange /*range*/) const override { return {}; }
  void scan(TimeRange /*range*/, const Needs& /*needs*/, const Visit& visit) const override {
    for (const WindowPtr& window : windows_) visit(window);
  }
  std::vector<Event> events(TimeRange /*range*/) const override { return {}; }
  std::optional<std::string> blob(BlobId /*id*/) const override { return std::nullopt; }

 private:
  // A path's number, in base 4 from its low end, picks a callee at every third level.
  static StackId stack_of(unsigned path, CatalogBuilder& builder) {
    const unsigned depth = 10 + path % 32;
    std::uint64_t state = 1;
    StackId stack = kNone;
    for (unsigned level = 0; level < depth; ++level) {
      const bool last = level + 1 == depth;
      const unsigned branch = last ? path : (level % 3 == 2 ? path >> (level / 3 * 2) & 3U : 0);
      state = state * 6364136223846793005U + branch * 1442695040888963407U + 1;
      const auto number = static_cast<unsigned>((state >> 33U) % 20'000);
      const Image image =
          level < 6         ? Image{ImageKind::user, false, "server"}
          : number % 8 == 0 ? Image{ImageKind::module, true, fmt::format("driver_{}", number % 96)}
                            : Image{ImageKind::vmlinux, true, "vmlinux"};
      const std::string name = fmt::format("generated_function_{}", number);
      stack =
          builder.stack(stack, builder.frame(builder.function({builder.image(image), name}), 0));
    }
    return stack;
  }

  WindowPtr window_at(int second, std::uint16_t cpus) {
    const WallTime start = kFirstSecond + second * kSecond;
    Window window{start, start + kSecond, kSecond, SamplingEvent::cpu_clock, kSamplesPerSecond};
    CatalogBuilder builder;
    WorkReader works(builder);
    std::unordered_map<unsigned, StackId> stacks;
    for (std::uint16_t cpu = 0; cpu < cpus; ++cpu) {
      window.cpus.push_back({.cpu = cpu, .covered = kSecond, .received = kSamplesPerSecond});
      const LabelId name = builder.label("server");
      const ThreadId thread = builder.thread({100, 100U + cpu, name, name, builder.label("/")});
      for (int i = 0; i < kSamplesPerSecond; ++i) {
        const auto path =
            paths_ == 0 ? distinct_++ : static_cast<unsigned>(std::pow(paths_, share_(random_)));
        StackId& stack = stacks[path];
        if (stack == kNone) stack = stack_of(path, builder);
        window.rows.push_back({{stack, thread, builder.catalog().image_of(stack), cpu,
                                Context::syscall, works.read(stack, Context::syscall)},
                               {1, kSecond.count() / kSamplesPerSecond}});
      }
    }
    window.catalog = builder.finish();
    return std::make_shared<const Window>(std::move(window));
  }

  unsigned paths_;
  unsigned distinct_ = 0;
  std::mt19937 random_{1};
  std::uniform_real_distribution<double> share_;
  std::vector<WindowPtr> windows_;
};

void time_view(std::string_view name, int runs, const std::function<void()>& view) {
  std::vector<double> times;
  for (int run = 0; run < runs; ++run) {
    const MonoTime start = mono_now();
    view();
    times.push_back(to_seconds(mono_now() - start) * 1000);
  }
  fmt::print("{} {}\n", name, fmt::join(times, " "));
}

void time_tables(const std::string& size, const BusyHost& host) {
  v1::TopRequest top;
  top.set_limit(20);
  v1::TreeRequest tree;
  tree.set_limit(60);
  time_view("top_" + size, 5, [&] { top_view(top, host.input()); });
  time_view("modules_" + size, 5, [&] { modules_view({}, host.input()); });
  time_view("why_" + size, 5, [&] { why_view({}, host.input()); });
  time_view("tree_" + size, 5, [&] { tree_view(tree, host.input()); });
}

}  // namespace
}  // namespace kheat

int main(int argc, char** argv) {
  using namespace kheat;
  if (argc != 2) return 2;
  time_tables("8", BusyHost(8, 20'000));
  time_tables("256", BusyHost(256, 20'000));

  const BusyHost distinct(104, 0);
  v1::ExportRequest request;
  request.set_format("html");
  std::string page;
  const ExportOptions options{.list = [](const code::ListingJob&) { return code::Listing{}; }};
  time_view("report", 1, [&] { page = export_view(request, distinct.input(), options).content(); });
  return (std::ofstream(argv[1]) << page).flush() ? 0 : 1;
}
