#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/base/backoff.h"
#include "daemon/base/mapped_bytes.h"
#include "daemon/helper/client/file_reader.h"
#include "daemon/helper/protocol/file_index.h"
#include "daemon/model/bounds.h"
#include "daemon/model/health.h"
#include "daemon/model/recent_problem.h"

namespace kheat::user {

// An index in the daemon's memory. All files with the same content share it.
struct LoadedIndex {
  LoadedIndex(const ContentKey& content, int fd) : key(content), file(fd), index(file.bytes()) {}

  ContentKey key;
  MappedBytes file;
  FileIndex index;
  MonoTime last_used{};
  Backoff fetch_pause;  // so that debuginfod is not asked once for each copy of the file
};

// What one file held for a while.
struct FileContent {
  enum class State : std::uint8_t { absent, indexing, indexed, not_elf, failed };

  bool needs_index(MonoTime now) const {
    return state == State::absent || (state == State::failed && retry.allows(now));
  }

  FileStamp stamp;
  State state = State::absent;
  std::shared_ptr<LoadedIndex> loaded;  // if indexed
  Backoff retry;                        // if failed
  std::optional<Bound> bound;           // the bound that keeps it from being indexed
};

// Has files indexed by the helper, and keeps a bounded number of indexes. One thread at a time.
class Indexes {
 public:
  // The reader's callbacks refer to this object, so it must not run them after this is gone.
  Indexes(FileReader& reader, std::string cache_dir, std::vector<std::string> debuginfod_urls);

  // The same object for the same stamp, while anyone holds it.
  std::shared_ptr<FileContent> content(const FileStamp& stamp);

  // The descriptors are those of FileFound. If too many requests wait, the content stays as it is.
  void request(std::shared_ptr<FileContent> content, std::string path, Descriptors descriptors);

  // When a frame was last named by this index; 0 if it is not held.
  MonoTime last_used(const ContentKey& key) const;

  // For `kheat status`, and now and then for the log.
  void note_problem(const std::string& path, const std::string& problem);

  // Call before the reader runs its callbacks.
  void advance(MonoTime now) { now_ = now; }

  // Gives up resident pages, and the indexes beyond the bounds. Once per window.
  void trim();
  // Forgets what has not been used for long. It visits everything.
  void sweep();

  void report(Health& health) const;

 private:
  struct Job {
    std::shared_ptr<FileContent> content;
    std::string path;
    Descriptors descriptors;
  };

  // Files of one size may be copies. They wait for the first, whose index then spares them parsing.
  struct Lookalikes {
    MonoTime since{};
    std::vector<Job> waiting;
  };

  IndexFile request_for(const Job& job) const;
  bool send(Job job);
  void release_lookalikes(std::uint64_t size);
  void on_reply(Job job, const Reply& reply, const Descriptors& index, Nanos took);
  void on_failed(const Job& job, const Failed& failed, Nanos took);
  void fetch_debug_file(Job job);
  std::shared_ptr<LoadedIndex> load(const FileIndexed& indexed, const Descriptors& index);
  void evict();

  FileReader& reader_;
  std::string cache_dir_;
  std::vector<std::string> debuginfod_urls_;
  std::map<FileStamp, std::shared_ptr<FileContent>> contents_;
  std::map<ContentKey, std::shared_ptr<LoadedIndex>> loaded_;
  std::map<std::uint64_t, Lookalikes> by_size_;
  std::size_t held_back_ = 0;
  std::uint64_t bytes_ = 0;
  MonoTime now_{};
  MonoTime released_{};
  MonoTime problem_logged_{};
  std::string last_problem_;
  unsigned failed_in_a_row_ = 0;  // files, not tries
  RecentProblem nothing_readable_{10 * kMinute};
  RecentProblem cache_unwritable_{10 * kMinute};
  std::uint64_t parsed_ = 0;
  std::uint64_t unreadable_ = 0;
  std::uint64_t evicted_ = 0;
  std::uint64_t put_off_ = 0;
  std::uint64_t debuginfod_misses_ = 0;
};

}  // namespace kheat::user
