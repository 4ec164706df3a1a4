// Names a window of 25,000 user stacks, as 256 busy CPUs give each second, and prints the
// milliseconds of CPU for each such window. The code is this program's own, under made-up pids.

#include <fmt/format.h>

#include <poll.h>
#include <ctime>
#include <random>

#include "bpf/unwind/user_stack.h"
#include "daemon/base/files.h"
#include "daemon/collect/user_stacks.h"
#include "daemon/helper/files/process_files.h"

namespace kheat {
namespace {

constexpr std::size_t kRows = 25'000;
constexpr std::size_t kDepth = 20;
constexpr std::size_t kCallPaths = 2000;
constexpr std::size_t kHotPlaces = 5000;
constexpr std::uint32_t kProcesses = 500;
constexpr std::uint32_t kFirstPid = 5'000'000;  // above any real one

std::vector<user::ListedMapping> own_files() {
  std::vector<user::ListedMapping> mappings;
  for_each_line("/proc/self/maps", [&](std::string_view line) {
    const auto mapping = user::parse_maps_line(line);
    if (mapping && mapping->file.inode != 0) mappings.push_back(*mapping);
  });
  return mappings;
}

void start_processes(UserStacks& stacks, const std::vector<user::ListedMapping>& mappings) {
  std::vector<ProcessEvent> events;
  for (std::uint32_t pid = kFirstPid; pid < kFirstPid + kProcesses; ++pid) {
    events.push_back({mono_now(), pid, pid, Execed{}});
    for (const user::ListedMapping& m : mappings) {
      events.push_back({mono_now(), pid, pid,
                        Mapped{m.start, m.end - m.start, m.file_offset, m.file.device_major,
                               m.file.device_minor, m.file.inode, 0, m.file.path}});
    }
  }
  stacks.apply(events);
}

// Call paths branch off one another, as real ones do, and each row has a leaf of its own choosing.
std::vector<std::vector<std::uint64_t>> make_stacks(const std::vector<user::ListedMapping>& files) {
  std::mt19937_64 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): runs must be alike
  std::vector<std::uint64_t> places(kHotPlaces);
  for (std::uint64_t& place : places) {
    const user::ListedMapping& file = files[random() % 3 == 0 ? random() % files.size() : 0];
    place = file.start + 1 + random() % (file.end - file.start - 1);
  }
  std::vector<std::vector<std::uint64_t>> paths{std::vector(kDepth, places[0])};
  while (paths.size() < kCallPaths) {
    std::vector<std::uint64_t> path = paths[random() % paths.size()];
    for (std::size_t at = random() % kDepth; at > 0; --at) path[at] = places[random() % kHotPlaces];
    paths.push_back(std::move(path));
  }
  std::vector<std::vector<std::uint64_t>> stacks(kRows);
  for (std::vector<std::uint64_t>& stack : stacks) {
    stack = paths[random() % kCallPaths];
    stack[0] = places[random() % kHotPlaces];
  }
  return stacks;
}

void name_window(UserStacks& namer, const std::vector<std::vector<std::uint64_t>>& stacks) {
  const MonoTime now = mono_now();
  const auto row = [&](std::uint32_t i) {
    return RawStack{.process = {.pid = kFirstPid + i % kProcesses},
                    .span = {now, now},
                    .user = stacks[i],
                    .user_end = USER_STACK_WHOLE};
  };
  for (std::uint32_t i = 0; i < kRows; ++i) namer.prepare(row(i));
  while (!namer.ready()) {
    pollfd readable{namer.fd(), POLLIN};
    ::poll(&readable, 1, 100);
    namer.work(mono_now());
  }
  CatalogBuilder catalog;
  for (std::uint32_t i = 0; i < kRows; ++i) namer.name(row(i), 1, catalog);
  namer.window_done(now);
}

}  // namespace
}  // namespace kheat

int main() {
  kheat::UserStacks namer({}, std::nullopt);
  const auto files = kheat::own_files();
  kheat::start_processes(namer, files);
  const auto stacks = kheat::make_stacks(files);
  for (int window = -3; window < 7; ++window) {
    const std::clock_t start = std::clock();
    kheat::name_window(namer, stacks);
    if (window >= 0) {
      fmt::print("{}\n", 1000.0 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
    }
  }
}
