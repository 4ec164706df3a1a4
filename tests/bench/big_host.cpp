// big_host STATE_DIR SECONDS
//
// Feeds the samples of a busy host with 256 CPUs and 50,000 threads to the real naming, store and
// query code, and prints what that took as JSON. No two samples share a row in the kernel's tables.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <ctime>
#include <random>
#include <thread>

#include "bpf/unwind/user_stack.h"
#include "common/text.h"
#include "daemon/base/allocator.h"
#include "daemon/base/files.h"
#include "daemon/collect/naming/named_rows.h"
#include "daemon/kernel/sampling/table_sizes.h"
#include "daemon/query/views/views.h"
#include "daemon/store/store.h"

namespace kheat::big_host {
namespace {

constexpr unsigned kCpus = 256;
constexpr unsigned kHertz = 99;
constexpr unsigned kProcesses = 2000;
constexpr unsigned kThreadsEach = 25;
// Past the highest id that a real process can have, so that none is looked at.
constexpr std::uint32_t kFirstPid = 5'000'000;
constexpr std::uint64_t kKernelText = 0xffffffff81000000;
constexpr std::uint64_t kKernelFunctions = 50'000;
constexpr std::uint64_t kFunctionBytes = 256;

Kallsyms made_up_kernel() {
  KallsymsParser parser(false);
  parser.take(fmt::format("{:x} T _stext", kKernelText));
  parser.take(fmt::format("{:x} T entry_SYSCALL_64", kKernelText));
  for (std::uint64_t i = 1; i < kKernelFunctions; ++i) {
    parser.take(fmt::format("{:x} t kernel_function_{}", kKernelText + i * kFunctionBytes, i));
  }
  parser.take(fmt::format("{:x} T _etext", kKernelText + kKernelFunctions * kFunctionBytes));
  return parser.finish();
}

// Every made-up process runs this program, so its names come from a real file.
Mapped own_text() {
  const auto here = reinterpret_cast<std::uint64_t>(&made_up_kernel);
  Mapped text;
  for_each_line("/proc/self/maps", [&](std::string_view line) {
    const auto words = split_words(line);
    const auto hex = [](std::string_view digits) {
      return *parse_integer<std::uint64_t>(digits, 16);
    };
    const auto range = split(words[0], '-');
    if (here < hex(range[0]) || here >= hex(range[1])) return;
    const auto device = split(words[3], ':');
    text = {.start = hex(range[0]),
            .size = hex(range[1]) - hex(range[0]),
            .file_offset = hex(words[2]),
            .device_major = static_cast<std::uint32_t>(hex(device[0])),
            .device_minor = static_cast<std::uint32_t>(hex(device[1])),
            .inode = *parse_integer<std::uint64_t>(words[4]),
            .path = std::string(words[5])};
  });
  return text;
}

class Traffic {
 public:
  explicit Traffic(const Mapped& text)
      : user_(call_paths(text.start, text.size, 10'000, 24)),
        kernel_(call_paths(kKernelText, kKernelFunctions * kFunctionBytes, 2'000, 12)) {}

  RawWindow window(MonoTime end) {
    RawWindow raw{.start = end - kSecond, .end = end};
    for (std::uint16_t cpu = 0; cpu < kCpus; ++cpu) {
      raw.cpus.push_back({{.cpu = cpu, .covered = kSecond, .received = kHertz}});
      auto& frames = raw.addresses.emplace_back();
      frames.reserve(std::size_t{kHertz} * 96);
      for (unsigned i = 0; i < kHertz; ++i) raw.rows.push_back(sample(cpu, end - 1ns, frames));
    }
    return raw;
  }

 private:
  using Path = std::vector<std::uint64_t>;  // root first

  // Each path leaves an earlier one somewhere in its upper half, as call graphs do.
  std::vector<Path> call_paths(std::uint64_t start, std::uint64_t size, unsigned count,
                               unsigned depth) {
    std::vector<Path> paths{{start + 16}};
    while (paths.size() < count) {
      Path path = paths[random_() % paths.size()];
      path.resize(path.size() - random_() % (path.size() / 4 + 1));
      const std::size_t length =
          std::min<std::size_t>(path.size() + 3, depth + random_() % depth / 2);
      while (path.size() < length) path.push_back(start + 16 + random_() % (size - 256));
      paths.push_back(std::move(path));
    }
    return paths;
  }

  // Zipf's law: few things are hot, and most are sampled now and then.
  std::size_t skewed(std::size_t count) {
    return static_cast<std::size_t>(std::pow(count, std::uniform_real_distribution<>()(random_))) -
           1;
  }

  std::span<const std::uint64_t> pick(const std::vector<Path>& paths, bool hit, Path& frames) {
    const Path& path = paths[paths.size() - 1 - skewed(paths.size())];
    const std::size_t first = frames.size();
    frames.insert(frames.end(), path.rbegin(), path.rend());
    if (hit) frames[first] += 4 * skewed(16);
    return std::span(frames).subspan(first);
  }

  RawRow sample(std::uint16_t cpu, MonoTime time, Path& frames) {
    const auto thread = static_cast<std::uint32_t>(random_() % (kProcesses * kThreadsEach));
    const ProcessKey process{kFirstPid + thread / kThreadsEach * kThreadsEach};
    const bool in_kernel = random_() % 3 == 0;
    RawRow row{
        .thread = {process, kFirstPid + thread},
        .stack = {.process = process, .span = {time, time}, .user_end = USER_STACK_FRAME_POINTERS},
        .cpu = cpu,
        .context = in_kernel ? Context::syscall : Context::user,
        .samples = 1,
        .period = (kSecond / kHertz).count()};
    fmt::format_to_n(row.thread.name.data(), 15, "worker-{}", thread % kThreadsEach);
    fmt::format_to_n(row.thread.process_name.data(), 15, "service-{}", process.pid % 61);
    if (in_kernel) row.stack.kernel = pick(kernel_, true, frames);
    row.stack.user = pick(user_, !in_kernel, frames);
    return row;
  }

  std::mt19937_64 random_{1};
  std::vector<Path> user_;
  std::vector<Path> kernel_;
};

void start_processes(const Mapped& text, UserStacks& user) {
  const auto own = static_cast<std::uint32_t>(::getpid());
  const MonoTime now = mono_now();
  std::vector<ProcessEvent> events{{now, own, own, Execed{"big_host"}}, {now, own, own, text}};
  for (std::uint32_t i = 0; i < kProcesses; ++i) {
    const std::uint32_t pid = kFirstPid + i * kThreadsEach;
    events.push_back({now, pid, pid, Forked{own}});
  }
  user.apply(events);
}

void run(const std::string& state_dir, int seconds) {
  KernelCode kernel({.use_module_tracepoints = false});
  kernel.start(made_up_kernel(), mono_from_ns(1));
  UserStacks user({}, std::nullopt);
  CgroupNames cgroups;
  CpuSpeeds speeds;
  const Mapped text = own_text();
  start_processes(text, user);
  Traffic traffic(text);
  const auto store = open_store({.state_dir = state_dir});

  WallTime end =
      std::chrono::floor<std::chrono::minutes>(wall_now()) - (seconds / 60 + 1) * kMinute;
  const Nanos cpu_before = read_clock(CLOCK_PROCESS_CPUTIME_ID);
  Nanos generating{};
  Nanos naming{};
  for (int second = 0; second < seconds; ++second, end += kSecond) {
    const Nanos began = read_clock(CLOCK_THREAD_CPUTIME_ID);
    const RawWindow raw = traffic.window(mono_now());
    const Nanos generated = read_clock(CLOCK_THREAD_CPUTIME_ID);
    for (const RawRow& row : raw.rows) user.prepare(row.stack);
    for (; !user.ready(); user.work(mono_now())) {
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }

    Window window{.start = end, .end = end + kSecond, .covered = kSecond, .frequency = kHertz};
    {
      Namer namer(kernel, user, cgroups);
      name_rows(raw, namer, speeds, window);
      window.catalog = namer.catalog().finish();
    }
    user.window_done(raw.end);
    generating += generated - began;
    naming += read_clock(CLOCK_THREAD_CPUTIME_ID) - generated;
    store->append(std::move(window));
    // The store's own thread must not fall behind, as it would not at the real pace.
    std::this_thread::sleep_for(std::chrono::milliseconds(80));
  }
  const Nanos all = read_clock(CLOCK_PROCESS_CPUTIME_ID) - cpu_before - generating;

  std::vector<double> top_ms;
  v1::TopRequest request;
  request.set_limit(20);
  v1::TopAnswer answer;
  for (int i = 0; i < 5; ++i) {
    const MonoTime asked = mono_now();
    answer = top_view(request, {*store, {end - 10 * kSecond, end}});
    top_ms.push_back(to_seconds(mono_now() - asked) * 1000);
  }
  const SideBandSizes rings = side_band_sizes(kCpus);
  const std::size_t tables =
      kCpus * (sampler_bytes_per_cpu(table_rows_for(kHertz)) + rings.processes + rings.code);
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  fmt::print(
      R"({{"cpu_percent": {}, "naming_percent": {}, "peak_mb": {}, "tables_mb": {}, "top_ms": [{}], "samples": {}}})",
      100 * to_seconds(all) / seconds, 100 * to_seconds(naming) / seconds,
      static_cast<double>(usage.ru_maxrss) * 1024 / 1e6, static_cast<double>(tables) / 1e6,
      fmt::join(top_ms, ", "), answer.coverage().samples());
}

}  // namespace
}  // namespace kheat::big_host

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  kheat::size_heap_for(kheat::big_host::kCpus);
  kheat::big_host::run(argv[1], kheat::parse_integer<int>(argv[2]).value_or(0));
  return 0;
} catch (const std::exception& error) {
  static_cast<void>(std::fputs(error.what(), stderr));
  return 1;
}
