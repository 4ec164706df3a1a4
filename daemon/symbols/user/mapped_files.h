#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "daemon/model/health.h"
#include "daemon/symbols/user/backoff.h"
#include "daemon/symbols/user/file_index.h"
#include "daemon/symbols/user/file_reader.h"
#include "daemon/symbols/user/mapped_bytes.h"

namespace kheat::user {

// An index in the daemon's memory. All files with the same content share it.
struct LoadedIndex {
  LoadedIndex(const ContentKey& content, int fd) : key(content), file(fd), index(file.bytes()) {}

  ContentKey key;
  MappedBytes file;
  FileIndex index;
  MonoTime last_used = 0;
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
};

// A file that processes map. An inode can be overwritten or reused without the kernel's records
// showing it, so what it holds depends on when it was mapped.
struct MappedFile {
  struct Version {
    MonoTime from = 0;
    MonoTime until = 0;  // when it was last seen
    std::shared_ptr<FileContent> content;
  };

  // What a mapping made at this time holds; null if that is not known. Unless the file is in
  // `doubt`, the last version is taken to stand until a look shows another.
  FileContent* content_at(MonoTime mapped) const;
  // The same, going only by what has been seen.
  FileContent* seen_at(MonoTime mapped) const;

  FileId id;
  std::vector<Version> versions;  // oldest first
  bool doubt = false;             // the walker met it in a state that it did not know
  bool finding = false;
  MonoTime found = 0;   // when the last look was asked for
  unsigned misses = 0;  // looks in a row that did not find it
  Backoff after_hang;
  MonoTime last_used = 0;
};

// Who has a file mapped, and since when.
struct FileUse {
  std::uint32_t pid = 0;
  std::uint32_t parent_pid = 0;
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  MonoTime mapped = 0;
};

// The files that processes map, and the indexes of those that were sampled. One thread at a time.
class MappedFiles {
 public:
  // The reader's callbacks refer to this object, so it must not run them after this is gone.
  MappedFiles(FileReader& reader, std::string cache_dir, std::vector<std::string> debuginfod_urls);

  // Null for memory that no file stands behind. Reads nothing.
  std::shared_ptr<MappedFile> intern(FileId id);

  // Asks for what naming this use of the file needs, unless that is known or on its way.
  void want(const std::shared_ptr<MappedFile>& file, const FileUse& use, MonoTime now);

  // Call before the reader runs its callbacks.
  void advance(MonoTime now) { now_ = now; }

  // Forgets what has not been used for long, or exceeds the bounds. Once per window.
  void trim(MonoTime now);

  void report(Health& health) const;

 private:
  void on_found(MappedFile& file, const FileUse& use, const FileFound& found, Descriptors fds);
  void request_index(const std::shared_ptr<FileContent>& content, const std::string& path,
                     Descriptors descriptors, bool fetch);
  bool on_indexed(FileContent& content, const FileIndexed& indexed, const Descriptors& descriptors);
  void on_failed(FileContent& content, const std::string& path, const Failed& failed, Nanos took);
  void note_problem(const std::string& path, const std::string& problem);
  void trim_indexes(MonoTime now);

  FileReader& reader_;
  std::string cache_dir_;
  std::vector<std::string> debuginfod_urls_;
  std::map<FileId, std::shared_ptr<MappedFile>> files_;
  std::map<FileStamp, std::shared_ptr<FileContent>> contents_;
  std::map<ContentKey, std::shared_ptr<LoadedIndex>> indexes_;
  MonoTime now_ = 0;
  MonoTime swept_ = 0;
  MonoTime released_ = 0;
  MonoTime problem_logged_ = 0;
  std::string last_problem_;
  std::map<std::string, std::uint64_t> counts_;
};

}  // namespace kheat::user
