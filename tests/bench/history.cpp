// history make DIR   fills DIR with a week of history of a busy host with 64 CPUs
// history hour DIR   times top and why over an hour of it, and gives a checksum of each answer
// history ask DIR    times other queries over it
//
// All print JSON. Ten minutes of made-up samples are packed, merged and rolled up by the store's
// code; those blocks are then repeated, under other times, until every tier is as full as it gets.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/resource.h>

#include <cstdio>
#include <map>

#include "daemon/base/allocator.h"
#include "daemon/query/findings/why.h"
#include "daemon/query/views/views.h"
#include "daemon/store/store.h"
#include "tests/history/generated.h"

namespace kheat::history_bench {
namespace {

constexpr WallTime kEnd = WallTime(1'798'156'800s);
constexpr int kMinutesMade = 10;

double bytes_per_sample(const PackedBlock& minute) {
  return index_entry_of(minute).bytes / (60.0 * kBusyHost.cpus * kBusyHost.samples);
}

void make(const std::string& directory) {
  SyntheticHost host(kBusyHost);
  std::vector<PackedBlock> seconds;
  std::vector<PackedBlock> minutes;
  for (int i = 0; i < kMinutesMade; ++i) {
    seconds.push_back(
        minute_of([&](WallTime at) { return host.window(at); }, WallTime(i * kMinute)));
    minutes.push_back(rolled_up(kTiers[1], {&seconds.back(), 1}, 1));
  }
  open_store({.state_dir = directory});
  Database database;
  database.open(directory + "/history.db", true);
  const auto repeat = [&](const std::vector<PackedBlock>& blocks, Nanos length, Nanos over) {
    fill(database, {kEnd - over, kEnd}, length, [&](WallTime start) {
      return &blocks[start.time_since_epoch() / length % blocks.size()];
    });
  };
  repeat({rolled_up(kTiers[2], minutes, 10)}, 10 * kMinute, 7 * kDay);
  repeat(minutes, kMinute, kDay + 10 * kMinute);
  repeat(seconds, kMinute, kHour + kMinute);

  HostShape with_cycles = kBusyHost;
  with_cycles.cycles = true;
  SyntheticHost counting(with_cycles);
  const auto bytes = database.bytes_by_kind();
  fmt::print(
      R"({{"tier_bytes": [{}, {}, {}], "per_sample": {}, "per_sample_with_cycles": {}}})",
      bytes.at(BlockKind::seconds), bytes.at(BlockKind::minutes), bytes.at(BlockKind::ten_minutes),
      bytes_per_sample(seconds.front()),
      bytes_per_sample(minute_of([&](WallTime at) { return counting.window(at); }, WallTime{})));
}

long peak_bytes() {
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * 1024;
}

// The edges of the range cut through blocks of every tier, as they usually do.
template <typename View>
std::string traced(const Store& store, Nanos length, Nanos ago, View view) {
  const WallTime to = kEnd - ago - 4 * kMinute - 31 * kSecond;
  std::vector<double> milliseconds;
  for (int run = 0; run < 5; ++run) {
    const MonoTime asked = mono_now();
    const v1::Coverage coverage = view(QueryInput{store, {to - length, to}});
    milliseconds.push_back(to_seconds(mono_now() - asked) * 1000);
    if (coverage.covered_seconds() < 0.99 * to_seconds(length)) throw Error("data is missing");
  }
  return fmt::format("[{}]", fmt::join(milliseconds, ", "));
}

v1::TopAnswer top_by(const char* by, const QueryInput& input) {
  v1::TopRequest request;
  request.set_by(by);
  request.set_limit(20);
  return top_view(request, input);
}

void hour(const std::string& directory) {
  const auto store = open_store({.state_dir = directory});
  store->flush();
  std::size_t checksum = 0;
  const auto noted = [&](const auto& answer) {
    checksum = std::hash<std::string>{}(answer.DebugString());
    return answer.coverage();
  };
  const std::string top = traced(*store, kHour, 0ns, [&](const QueryInput& input) {
    return noted(top_by("function", input));
  });
  fmt::print(R"({{"top": {}, "top_answer": "{:x}", )", top, checksum);
  const std::string why = traced(
      *store, kHour, 0ns, [&](const QueryInput& input) { return noted(why_view({}, input)); });
  fmt::print(R"("why": {}, "why_answer": "{:x}", "peak_bytes": {}}})", why, checksum, peak_bytes());
}

void ask(const std::string& directory) {
  const MonoTime began = mono_now();
  const auto store = open_store({.state_dir = directory});
  const double open_ms = to_seconds(mono_now() - began) * 1000;
  store->flush();
  const auto modules = [](const QueryInput& input) {
    v1::ModulesRequest request;
    request.set_trend_steps(10);
    return modules_view(request, input).coverage();
  };
  const auto cpus = [](const QueryInput& input) { return top_by("cpu", input).coverage(); };
  fmt::print(R"({{"open": {}, "modules_hour": {}, "modules_week": {}, )", open_ms,
             traced(*store, kHour, 0ns, modules), traced(*store, 7 * kDay, 0ns, modules));
  fmt::print(R"("modules_14h": {}, "modules_140h": {}, )",
             traced(*store, 14 * kHour, 25 * kHour, modules),
             traced(*store, 140 * kHour, 25 * kHour, modules));
  fmt::print(R"("cpus_1m": {}, "cpus_10m": {}, )", traced(*store, kMinute, 0ns, cpus),
             traced(*store, 10 * kMinute, 0ns, cpus));
  const auto why = [](const QueryInput& input) { return why_view({}, input).coverage(); };
  fmt::print(R"("why_week": {}, )", traced(*store, 7 * kDay, 0ns, why));
  int fine_minutes = 0;
  while (store->resolution({kEnd - (fine_minutes + 1) * kMinute, kEnd}).threads) ++fine_minutes;
  fmt::print(R"("fine_minutes": {}, "peak_bytes": {}}})", fine_minutes, peak_bytes());
}

}  // namespace
}  // namespace kheat::history_bench

int main(int argc, char** argv) try {
  namespace bench = kheat::history_bench;
  const std::map<std::string_view, void (*)(const std::string&)> modes{
      {"make", bench::make}, {"hour", bench::hour}, {"ask", bench::ask}};
  if (argc != 3 || !modes.contains(argv[1])) return 2;
  kheat::size_heap_for(kheat::kBusyHost.cpus);
  modes.at(argv[1])(argv[2]);
  return 0;
} catch (const std::exception& error) {
  static_cast<void>(std::fputs(error.what(), stderr));
  return 1;
}
