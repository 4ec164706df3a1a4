#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <random>
#include <vector>

#include "common/error.h"
#include "daemon/kernel/sampling/table_drain.h"
#include "daemon/kernel/sampling/table_sizes.h"

// The sampler's tables on a made-up host with 256 busy CPUs and 50,000 threads.
namespace kheat::big_host {

constexpr unsigned kCpus = 256;
constexpr unsigned kProcesses = 2000;
constexpr unsigned kThreadsEach = 25;
// Past the highest id that a real process can have, so that none is looked at.
constexpr std::uint32_t kFirstPid = 5'000'000;
constexpr std::uint64_t kKernelText = 0xffffffff81000000;
constexpr std::uint64_t kKernelFunctions = 50'000;
constexpr std::uint64_t kFunctionBytes = 256;

// Both generations and the index, as large as the kernel's and all resident. No two samples share
// a row or a stack.
class MadeUpTables {
 public:
  // User stacks are in the code at `text`. The tables have `rows` rows for each CPU.
  MadeUpTables(std::uint64_t text, std::uint64_t text_size, std::uint32_t rows)
      : user_(call_paths(text, text_size, 10'000, 24)),
        kernel_(call_paths(kKernelText, kKernelFunctions * kFunctionBytes, 2'000, 12)),
        rows_each_(rows),
        frames_each_(std::size_t{table_chunks_for(rows)} * CHUNK_FRAMES),
        tallies_(kParts),
        rows_(kParts * rows_each_),
        frames_(kParts * frames_each_),
        slots_(std::size_t{kCpus} * index_slots_for(rows)) {}

  // Takes a second's samples on every CPU.
  void fill(unsigned generation, unsigned hertz, MonoTime time) {
    for (unsigned cpu = 0; cpu < kCpus; ++cpu) {
      for (unsigned i = 0; i < hertz; ++i) sample(2 * cpu + generation, kSecond / hertz, time);
    }
  }

  std::span<const sampler_tally> tallies() const { return tallies_; }

  CpuTables of(unsigned cpu, unsigned generation) {
    const std::size_t part = 2 * cpu + generation;
    return {&tallies_[part], std::span(rows_).subspan(part * rows_each_, rows_each_),
            std::span(frames_).subspan(part * frames_each_, frames_each_)};
  }

 private:
  using Path = std::vector<std::uint64_t>;  // root first
  static constexpr std::size_t kParts = std::size_t{2} * kCpus;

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

  // Stores a stack in the next free chunks, and returns its depth.
  std::size_t store(std::size_t part, const std::vector<Path>& paths, bool hit) {
    const Path& path = paths[paths.size() - 1 - skewed(paths.size())];
    const std::size_t first = std::size_t{tallies_[part].chunks_used} * CHUNK_FRAMES;
    // From there on the sampler would cut user stacks.
    if (first + path.size() > frames_each_ / 4 * 3) throw Error("a table of stacks is too small");
    std::uint64_t* frames = &frames_[part * frames_each_ + first];
    std::ranges::reverse_copy(path, frames);
    if (hit) frames[0] += 4 * skewed(16);
    tallies_[part].chunks_used += (path.size() + CHUNK_FRAMES - 1) / CHUNK_FRAMES;
    return path.size();
  }

  void sample(std::size_t part, Nanos period, MonoTime time) {
    sampler_tally& tally = tallies_[part];
    if (tally.rows_used == rows_each_) throw Error("a table of rows is too small");
    ++tally.all_samples;
    ++tally.received;
    tally.busy_period = tally.all_period += period.count();

    const auto thread = static_cast<std::uint32_t>(random_() % (kProcesses * kThreadsEach));
    const bool in_kernel = random_() % 3 == 0;
    sample_row& row = rows_[part * rows_each_ + tally.rows_used++] = {};
    row.thread.pid = kFirstPid + thread / kThreadsEach * kThreadsEach;
    row.thread.tid = kFirstPid + thread;
    fmt::format_to_n(reinterpret_cast<char*>(row.thread.name), LONGEST_COMM, "worker-{}",
                     thread % kThreadsEach);
    fmt::format_to_n(reinterpret_cast<char*>(row.thread.process_name), LONGEST_COMM, "service-{}",
                     row.thread.pid % 61);
    row.first = row.last = ns_of(time);
    row.period = period.count();
    row.samples = 1;
    row.context = in_kernel ? SAMPLE_SYSCALL : SAMPLE_USER;
    row.user_end = USER_STACK_FRAME_POINTERS;
    row.kernel_chunk = tally.chunks_used;
    if (in_kernel) row.kernel_depth = store(part, kernel_, true);
    row.user_chunk = tally.chunks_used;
    row.user_depth = store(part, user_, !in_kernel);
  }

  std::mt19937_64 random_{1};
  std::vector<Path> user_;
  std::vector<Path> kernel_;
  std::size_t rows_each_;
  std::size_t frames_each_;
  std::vector<sampler_tally> tallies_;
  std::vector<sample_row> rows_;
  std::vector<std::uint64_t> frames_;
  std::vector<index_slot> slots_;
};

}  // namespace kheat::big_host
