#pragma once

#include <fmt/format.h>
#include <sys/stat.h>

#include <array>
#include <map>
#include <string>
#include <vector>

#include "daemon/base/mapped_bytes.h"
#include "daemon/model/bounds.h"
#include "daemon/perf_data/conversion.h"
#include "daemon/store/store.h"

// Makes perf.data files, in the form that perf writes to a pipe, and reads them back.
namespace kheat::perf {

inline constexpr std::uint64_t kText = 0xffffffff9a600000;
inline constexpr std::uint64_t kModuleText = 0xffffffffc0100000;
inline constexpr std::int64_t kStart = 100'000'000'000;
inline constexpr WallTime kBooted = wall_from_ns(1'800'000'000'000'000'000);

template <typename... Values>
std::string packed(const Values&... values) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&values), sizeof values), ...);
  return bytes;
}

inline std::string padded(std::string text) {
  text.resize(text.size() / 8 * 8 + 8);
  return text;
}

inline std::string record_of(std::uint32_t type, std::uint16_t misc, const std::string& body) {
  return packed(type, misc, static_cast<std::uint16_t>(body.size() + 8)) + body;
}

struct MadeSample {
  std::vector<std::uint64_t> kernel, user;  // leaf first
  std::int64_t time = kStart;
  std::uint32_t pid = 7;
  std::uint64_t period = 1000;
  std::uint64_t id = 1;
  std::string tail;  // the fields after the call chain
};

class MadeFile {
 public:
  explicit MadeFile(const std::string& release = "6.1.0", const std::string& machine = "x86_64") {
    text_feature(kHostNameFeature, "db1");
    text_feature(kReleaseFeature, release);
    text_feature(kArchitectureFeature, machine);
  }

  // Events get the ids 1, 2 and so on.
  MadeFile& event(perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE}) {
    attr.size = sizeof attr;
    attr.sample_period = 1000;
    attr.sample_type |= PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
                        PERF_SAMPLE_TIME | PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN;
    attr.sample_id_all = 1;
    return add(record_of(kAttributeRecord, 0, packed(attr, ++events_)));
  }

  MadeFile& side_band(std::uint32_t type, std::uint16_t misc, const std::string& body,
                      std::int64_t time, std::uint32_t pid = 7) {
    return add(record_of(type, misc, body + packed(pid, pid, time, std::uint64_t{1})));
  }

  MadeFile& map(std::uint32_t pid, std::uint64_t start, std::uint64_t size, const std::string& path,
                std::int64_t time = 0, std::uint64_t offset = 0) {
    return side_band(PERF_RECORD_MMAP,
                     pid == kNoTask ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER,
                     packed(pid, pid, start, size, offset) + padded(path), time, pid);
  }

  MadeFile& core(std::uint64_t text = kText) {
    return map(kNoTask, text, 0x1000000, "[kernel.kallsyms]_text", 0, text);
  }

  // The build-id is 20 of that byte.
  MadeFile& build(const std::string& path, char byte) {
    return add(record_of(kBuildIdRecord, PERF_RECORD_MISC_KERNEL,
                         packed(kNoTask) + std::string(20, byte) + packed(0) + padded(path)));
  }

  MadeFile& exec(std::uint32_t pid, const std::string& name, std::int64_t time) {
    return side_band(PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC, packed(pid, pid) + padded(name),
                     time, pid);
  }

  MadeFile& task(std::uint32_t type, std::uint32_t pid, std::uint32_t parent, std::int64_t time) {
    return side_band(type, 0, packed(pid, parent, pid, parent, time), time, pid);
  }

  MadeFile& sample(const MadeSample& made) {
    std::string chain;
    if (!made.kernel.empty()) chain += packed(PERF_CONTEXT_KERNEL);
    for (const std::uint64_t address : made.kernel) chain += packed(address);
    if (!made.user.empty()) chain += packed(PERF_CONTEXT_USER);
    for (const std::uint64_t address : made.user) chain += packed(address);
    const bool in_user = made.kernel.empty();
    return add(record_of(PERF_RECORD_SAMPLE,
                         in_user ? PERF_RECORD_MISC_USER : PERF_RECORD_MISC_KERNEL,
                         packed(made.id, (in_user ? made.user : made.kernel).front(), made.pid,
                                made.pid, made.time, made.period, chain.size() / 8) +
                             chain + made.tail));
  }

  MadeFile& add(const std::string& record) {
    records_ += record;
    return *this;
  }

  const std::string& records() const { return records_; }
  std::string bytes() const { return "PERFILE2" + packed(std::uint64_t{16}) + records_; }

 private:
  void text_feature(std::uint64_t feature, const std::string& text) {
    const std::string value = padded(text);
    add(record_of(kFeatureRecord, 0,
                  packed(feature, static_cast<std::uint32_t>(value.size())) + value));
  }

  std::string records_;
  std::uint64_t events_ = 0;
};

// A file in memory, finished a second after kStart on the boot at kBooted.
struct StoredFile {
  explicit StoredFile(const std::string& bytes) {
    write_all(file.get(), bytes);
    const timespec time{.tv_sec = (ns_of(kBooted) + kStart) / 1'000'000'000 + 1};
    ::futimens(file.get(), std::array{time, time}.data());
  }

  UniqueFd file = memory_file();
  std::string path = fmt::format("/proc/self/fd/{}", file.get());
};

inline std::vector<WindowPtr> windows_in(UniqueFd recording) {
  std::vector<RecordingSource> sources;
  sources.push_back({"made", std::move(recording)});
  const auto archive = open_recording_files(std::move(sources), false);
  std::vector<WindowPtr> windows;
  archive->scan(archive->extent().value_or(TimeRange{}), {}, [&](const WindowPtr& window) {
    windows.push_back(window);
    return true;
  });
  return windows;
}

// No file of any build is found.
inline std::vector<WindowPtr> read_back(const std::string& bytes,
                                        const Reader& reader = {.root = "/nonexistent"},
                                        bool salvage = false) {
  const auto ask = [](const user::Request& /*request*/) {
    return user::BlockingHelper::Answer{user::Failed{"it is not here"}};
  };
  return windows_in(convert({StoredFile(bytes).path, "made", salvage, reader, ask}));
}

using Counts = std::map<std::string, std::uint64_t>;

// The samples of CPU time by stack, as "root;leaf".
inline Counts stacks_in(const std::vector<WindowPtr>& windows) {
  Counts counts;
  for (const WindowPtr& window : windows) {
    const Catalog& catalog = *window->catalog;
    for (const Row& row : window->rows) {
      std::string text;
      for (StackId at = row.stack; at != kNone; at = catalog.stacks[at].caller) {
        text.insert(0, catalog.display_name(catalog.function_of(at)) + (text.empty() ? "" : ";"));
      }
      counts[text] += row.weight.samples;
    }
  }
  return counts;
}

inline std::uint64_t hurt_by(Bound bound, const std::vector<WindowPtr>& windows) {
  std::uint64_t samples = 0;
  for (const WindowPtr& window : windows) {
    if (window->bounds.contains(bound)) samples += window->bounds.at(bound);
  }
  return samples;
}

}  // namespace kheat::perf
