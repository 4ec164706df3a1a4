// history make DIR   fills DIR with a week of history of a busy host with 64 CPUs
// history ask DIR    times queries over it
//
// Both print JSON. Ten minutes of made-up samples are packed, merged and rolled up by the store's
// code; those blocks are then repeated, under other times, until every tier is as full as it gets.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/resource.h>

#include <cstdio>
#include <utility>

#include "daemon/query/findings/why.h"
#include "daemon/query/views/views.h"
#include "daemon/store/format/window_codec.h"
#include "daemon/store/history/database.h"
#include "daemon/store/history/recent_windows.h"
#include "daemon/store/store.h"
#include "tests/unit/store/synthetic_host.h"

namespace kheat::history_bench {
namespace {

constexpr HostShape kBusyHost{
    .cpus = 64, .samples = 99, .programs = 30, .threads = 3000, .functions = 1500, .stacks = 5000};
constexpr WallTime kEnd = WallTime(1'798'156'800s);
constexpr int kMinutesMade = 10;

// A minute of seconds, packed and merged as the store does it.
PackedBlock minute_of(SyntheticHost& host, WallTime start) {
  std::vector<PackedBlockPtr> blocks;
  BlockPacker packer;
  for (WallTime at = start; at < start + kMinute; at += kSecond) {
    packer.add(host.window(at));
    if (std::cmp_less(packer.windows(), kBlockLength / kSecond)) continue;
    blocks.push_back(std::make_shared<PackedBlock>(packer.finish(kTiers[0], Summary::include)));
  }
  blocks = merge_blocks(blocks);
  if (blocks.size() != 1) throw Error("a minute does not fit into one block");
  return *blocks.front();
}

double bytes_per_sample(const PackedBlock& minute) {
  return index_entry_of(minute).bytes / (60.0 * kBusyHost.cpus * kBusyHost.samples);
}

// Windows are stored relative to their block's start, so only its header has to change.
std::string moved_to(const std::string& block, WallTime start) {
  if (block.empty()) return block;
  BlockHeader header = read_header(block);
  header.span = {start, start + (header.span.to - header.span.from)};
  header.key = ns_of(start);
  return reseal_block(header, block);
}

void repeat(Database& database, const std::vector<PackedBlock>& blocks, Nanos over) {
  const TimeRange span = read_header(blocks[0].data).span;
  const Nanos length = span.to - span.from;
  std::vector<PackedBlockPtr> batch;
  for (WallTime start = kEnd - over; start < kEnd; start += length) {
    const PackedBlock& block = blocks[start.time_since_epoch() / length % blocks.size()];
    batch.push_back(std::make_shared<PackedBlock>(
        PackedBlock{moved_to(block.data, start), moved_to(block.summary, start)}));
    if (batch.size() == 20) database.write(std::exchange(batch, {}), {}, kEnd);
  }
  database.write(batch, {}, kEnd);
}

// Of that many blocks, each a minute long, taken from these in turn.
PackedBlock rolled_up(const Tier& tier, std::span<const PackedBlock> minutes, int count) {
  Rollup rollup(tier);
  for (int i = 0; i < count; ++i) {
    rollup.add(decode_windows(
        open_block(moved_to(minutes[i % minutes.size()].data, WallTime(i * kMinute)))));
  }
  return rollup.finish();
}

void make(const std::string& directory) {
  SyntheticHost host(kBusyHost);
  std::vector<PackedBlock> seconds;
  std::vector<PackedBlock> minutes;
  for (int i = 0; i < kMinutesMade; ++i) {
    seconds.push_back(minute_of(host, WallTime(i * kMinute)));
    minutes.push_back(rolled_up(kTiers[1], {&seconds.back(), 1}, 1));
  }
  open_store({.state_dir = directory});
  Database database;
  database.open(directory + "/history.db", true);
  repeat(database, {rolled_up(kTiers[2], minutes, 10)}, 7 * kDay);
  repeat(database, minutes, kDay + 10 * kMinute);
  repeat(database, seconds, kHour + kMinute);

  HostShape with_cycles = kBusyHost;
  with_cycles.cycles = true;
  SyntheticHost counting(with_cycles);
  const auto bytes = database.bytes_by_kind();
  fmt::print(R"({{"tier_bytes": [{}, {}, {}], "per_sample": {}, "per_sample_with_cycles": {}}})",
             bytes.at(BlockKind::seconds), bytes.at(BlockKind::minutes),
             bytes.at(BlockKind::ten_minutes), bytes_per_sample(seconds.front()),
             bytes_per_sample(minute_of(counting, WallTime{})));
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
  const auto top = [](const char* by) {
    return [by](const QueryInput& input) {
      v1::TopRequest request;
      request.set_by(by);
      request.set_limit(20);
      return top_view(request, input).coverage();
    };
  };
  fmt::print(R"({{"open": {}, "modules_hour": {}, "modules_week": {}, )", open_ms,
             traced(*store, kHour, 0ns, modules), traced(*store, 7 * kDay, 0ns, modules));
  fmt::print(R"("modules_14h": {}, "modules_140h": {}, )",
             traced(*store, 14 * kHour, 25 * kHour, modules),
             traced(*store, 140 * kHour, 25 * kHour, modules));
  fmt::print(R"("cpus_1m": {}, "cpus_10m": {}, "top_hour": {}, )",
             traced(*store, kMinute, 0ns, top("cpu")),
             traced(*store, 10 * kMinute, 0ns, top("cpu")),
             traced(*store, kHour, 0ns, top("function")));
  const auto why = [](const QueryInput& input) { return why_view({}, input).coverage(); };
  fmt::print(R"("why_hour": {}, "why_week": {}, )", traced(*store, kHour, 0ns, why),
             traced(*store, 7 * kDay, 0ns, why));
  int fine_minutes = 0;
  while (store->resolution({kEnd - (fine_minutes + 1) * kMinute, kEnd}).threads) ++fine_minutes;
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  fmt::print(R"("fine_minutes": {}, "peak_bytes": {}}})", fine_minutes, usage.ru_maxrss * 1024);
}

}  // namespace
}  // namespace kheat::history_bench

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  const bool make = std::string_view(argv[1]) == "make";
  (make ? kheat::history_bench::make : kheat::history_bench::ask)(argv[2]);
  return 0;
} catch (const std::exception& error) {
  static_cast<void>(std::fputs(error.what(), stderr));
  return 1;
}
