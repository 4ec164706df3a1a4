// big_host STATE_DIR SECONDS HERTZ
//
// Feeds the samples of a busy host with 256 CPUs and 50,000 threads to the real code that drains,
// names, stores and queries them, and prints what that took as JSON. It needs root and two CPUs.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <thread>

#include "common/text.h"
#include "daemon/base/allocator.h"
#include "daemon/base/files.h"
#include "daemon/collect/naming/named_rows.h"
#include "daemon/kernel/sampling/cpu_accounting.h"
#include "daemon/query/views/views.h"
#include "daemon/store/store.h"
#include "tests/bench/made_up_tables.h"

namespace kheat::big_host {
namespace {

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

Nanos thread_time() { return read_clock(CLOCK_THREAD_CPUTIME_ID); }

void stay_on(std::span<const unsigned> cpus) {
  cpu_set_t set{};
  for (const unsigned cpu : cpus) CPU_SET(cpu, &set);
  if (::sched_setaffinity(0, sizeof(set), &set) != 0) throw Error("cannot choose a CPU");
}

// A perf event for each made-up CPU. They count and take no samples. All are on one real CPU, which
// is busy and is not the reader's, so each read interrupts it and waits for its answer.
class RemoteEvents {
 public:
  RemoteEvents() {
    if (cpus_.size() < 2) throw Error("this benchmark needs two CPUs");
    perf_event_attr attributes{.type = PERF_TYPE_SOFTWARE,
                               .config = PERF_COUNT_SW_CPU_CLOCK,
                               .read_format = kPerfCountFormat};
    while (events_.size() < kCpus) {
      const int fd = calls_.open(attributes, cpus_.back());
      if (fd < 0) throw Error("cannot open a perf event: " + errno_text(-fd));
      events_.emplace_back(fd);
    }
  }

  // Returns the reader's CPU time.
  Nanos read_all() {
    stay_on({&cpus_.front(), 1});
    std::atomic<bool> busy = false;
    const std::jthread spinner([&](const std::stop_token& stop) {
      stay_on({&cpus_.back(), 1});
      busy = true;
      busy.notify_one();
      while (!stop.stop_requested()) {
      }
    });
    busy.wait(false);
    const Nanos began = thread_time();
    for (const UniqueFd& event : events_) {
      if (!calls_.read(event.get())) throw Error("cannot read a perf event");
    }
    const Nanos took = thread_time() - began;
    stay_on(cpus_);
    return took;
  }

 private:
  PerfCalls calls_;
  std::vector<unsigned> cpus_ = online_cpus("");
  std::vector<UniqueFd> events_;
};

// /proc/stat, that many seconds into a stretch in which no CPU rests.
std::string made_up_stat(int second) {
  std::string stat;
  for (int cpu = -1; cpu < static_cast<int>(kCpus); ++cpu) {
    stat += fmt::format("cpu{} {} 4711 {} 98765432 123456 0 654321 0 0 0\n",
                        cpu < 0 ? " " : std::to_string(cpu), 123'456'789 + 67 * second,
                        23'456'789 + 33 * second);
  }
  return stat + "intr 0\n";
}

// What Sampler::drain() does once it has read the events.
class Drain {
 public:
  RawWindow window(MadeUpTables& tables, unsigned generation, std::string_view stat,
                   unsigned hertz) {
    const MonoTime end = mono_now();
    RawWindow window{.start = end - kSecond, .end = end};
    const auto times = parse_cpu_times(stat);
    reserve_rows(tables.tallies(), generation, window);
    for (unsigned cpu = 0; cpu < kCpus; ++cpu) {
      const DrainedCpu drained = drain_tables(cpu, tables.of(cpu, generation), window);
      const CpuReading reading{.cpu = cpu,
                               .counted = drained.all_period,
                               .covered = kSecond,
                               .running = kSecond,
                               .period = drained.all_period / hertz};
      window.cpus.push_back(accounting_[cpu].settle(drained, reading, times.at(cpu), {}));
    }
    return window;
  }

 private:
  std::map<unsigned, CpuAccounting> accounting_;
};

// The store's thread, as /proc shows it.
class StoreThread {
 public:
  StoreThread() {
    for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
      if (word_in(task.path() / "comm", 0) == "kheat-store") folder_ = task.path();
    }
    if (folder_.empty()) throw Error("cannot find the store's thread");
  }

  Nanos cpu_time() const { return Nanos(std::stoll(word_in(folder_ / "schedstat", 0))); }

  // It must not fall behind, as it would not at the real pace.
  void wait_until_idle() const {
    while (word_in(folder_ / "stat", 2) != "S") std::this_thread::sleep_for(10ms);
  }

 private:
  static std::string word_in(const std::filesystem::path& file, int number) {
    std::ifstream in(file);
    std::string word;
    for (int i = 0; i <= number; ++i) in >> word;
    return word;
  }

  std::filesystem::path folder_;
};

void run(const std::string& state_dir, int seconds, unsigned hertz) {
  KernelCode kernel({.use_module_tracepoints = false});
  kernel.start(made_up_kernel(), mono_from_ns(1));
  UserStacks user({}, std::nullopt);
  CgroupNames cgroups;
  CpuSpeeds speeds;
  const Mapped text = own_text();
  start_processes(text, user);
  // With frequency = "auto", the tables must be ready for the full rate.
  MadeUpTables tables(text.start, text.size, table_rows_for(std::max(hertz, 99U)));
  RemoteEvents events;
  Drain drain;
  const auto store = open_store({.state_dir = state_dir});
  const StoreThread store_thread;

  WallTime end =
      std::chrono::floor<std::chrono::minutes>(wall_now()) - (seconds / 60 + 1) * kMinute;
  Nanos reading{};
  Nanos draining{};
  Nanos naming{};
  tables.fill(0, hertz, mono_now());
  for (int second = 0; second < seconds; ++second, end += kSecond) {
    // The next generation is filled first, so that the one to drain is not in this CPU's cache.
    tables.fill((second + 1) % 2, hertz, mono_now());
    const std::string stat = made_up_stat(second);
    reading += events.read_all();

    const Nanos began = thread_time();
    Nanos drained{};
    {
      const RawWindow raw = drain.window(tables, second % 2, stat, hertz);
      drained = thread_time();
      for (const RawRow& row : raw.rows) user.prepare(row.stack);
      for (; !user.ready(); user.work(mono_now())) std::this_thread::sleep_for(2ms);

      Window window{.start = end, .end = end + kSecond, .covered = kSecond, .frequency = hertz};
      Namer namer(kernel, user, cgroups);
      name_rows(raw, namer, speeds, window);
      window.catalog = namer.catalog().finish();
      user.window_done(raw.end);
      store->append(std::move(window));
    }
    draining += drained - began;
    naming += thread_time() - drained;
    store_thread.wait_until_idle();
  }
  const Nanos storing = store_thread.cpu_time();

  std::vector<double> top_ms;
  v1::TopRequest request;
  request.set_limit(20);
  v1::TopAnswer answer;
  for (int i = 0; i < 5; ++i) {
    const MonoTime asked = mono_now();
    answer = top_view(request, {*store, {end - 10 * kSecond, end}});
    top_ms.push_back(to_seconds(mono_now() - asked) * 1000);
  }
  const SideBandSizes sizes = side_band_sizes(kCpus);
  const std::size_t rings = kCpus * (sizes.processes + sizes.code);
  const std::size_t in_kernel =
      rings + kCpus * sampler_bytes_per_cpu(table_rows_for(std::max(hertz, 99U)));
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  const auto percent = [&](Nanos time) { return 100 * to_seconds(time) / seconds; };
  fmt::print(R"({{"percent": {{"reading": {}, "draining": {}, "naming": {}, "storing": {}}}, )",
             percent(reading), percent(draining), percent(naming), percent(storing));
  fmt::print(R"("peak_mb": {}, "kernel_mb": {}, "top_ms": [{}], "samples": {}}})",
             static_cast<double>(usage.ru_maxrss * 1024 + rings) / 1e6,
             static_cast<double>(in_kernel) / 1e6, fmt::join(top_ms, ", "),
             answer.coverage().samples());
}

}  // namespace
}  // namespace kheat::big_host

int main(int argc, char** argv) try {
  if (argc != 4) return 2;
  kheat::size_heap_for(kheat::big_host::kCpus);
  kheat::big_host::run(argv[1], std::stoi(argv[2]), std::stoi(argv[3]));
  return 0;
} catch (const std::exception& error) {
  static_cast<void>(std::fputs(error.what(), stderr));
  return 1;
}
