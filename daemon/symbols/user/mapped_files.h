#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/base/backoff.h"
#include "daemon/helper/client/file_reader.h"
#include "daemon/model/health.h"
#include "daemon/symbols/user/indexes.h"

namespace kheat::user {

// A file that processes map. An inode can be overwritten or reused without the kernel's records
// showing it, so what it holds depends on when it was mapped.
struct MappedFile {
  struct Version {
    MonoTime from{};
    MonoTime until{};  // when it was last seen
    std::shared_ptr<FileContent> content;
  };

  // What a mapping made at this time holds; null if that is not known. Unless the file is in
  // `doubt`, the last version is taken to stand until a FindFile request shows another.
  FileContent* content_at(MonoTime mapped) const;
  // The same, going only by what has been seen.
  FileContent* seen_at(MonoTime mapped) const;

  FileId id;
  std::vector<Version> versions;  // oldest first
  bool doubt = false;             // the BPF walker met an unknown version of it
  bool has_true_inode = false;    // the BPF walker is known to see the inode in `id`
  bool finding = false;
  MonoTime found{};     // when the last FindFile was asked for
  unsigned misses = 0;  // FindFile requests in a row that failed
  Backoff after_hang;
  MonoTime last_used{};
};

// A FileId that does not own its path.
struct FileIdView {
  std::uint32_t device_major = 0;
  std::uint32_t device_minor = 0;
  std::uint64_t inode = 0;
  std::uint64_t generation = 0;
  std::string_view path;

  static FileIdView of(const FileId& id) {
    return {id.device_major, id.device_minor, id.inode, id.generation, id.path};
  }
  bool operator==(const FileIdView&) const = default;
  friend std::size_t hash_value(const FileIdView& id) {
    return std::hash<std::string_view>{}(id.path) + id.inode * 31 + id.generation + id.device_minor;
  }
};

// Whether a mapping of this name is memory that no file stands behind.
bool names_anonymous_memory(std::string_view path);

// Who has a file mapped, and since when.
struct FileUse {
  std::uint32_t pid = 0;
  std::uint32_t parent_pid = 0;
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  MonoTime mapped{};
};

// The files that processes map, with the content of each file that was sampled. One thread at a
// time.
class MappedFiles {
 public:
  // The reader's callbacks refer to this object, so it must not run them after this is gone.
  MappedFiles(FileReader& reader, std::string cache_dir, std::vector<std::string> debuginfod_urls)
      : reader_(reader), indexes_(reader, std::move(cache_dir), std::move(debuginfod_urls)) {}

  // Null for memory that no file stands behind. Reads nothing.
  std::shared_ptr<MappedFile> intern(FileIdView id);

  // Asks for what naming this use of the file needs, unless that is known or on its way.
  void want(const std::shared_ptr<MappedFile>& file, const FileUse& use, MonoTime now);

  // Call before the reader runs its callbacks.
  void advance(MonoTime now) {
    now_ = now;
    indexes_.advance(now);
  }

  // Forgets what has not been used for long, or exceeds the bounds. Once per window.
  void trim(MonoTime now);
  // Forgets the files that no process maps, unless they were used after this time.
  void forget_unmapped(MonoTime used_by);
  // The memory that the files take, without their indexes.
  std::size_t bytes() const { return bytes_; }
  const Indexes& indexes() const { return indexes_; }

  void report(Health& health) const;

 private:
  void on_found(MappedFile& file, const FileUse& use, const FileFound& found, Descriptors fds);
  void on_missed(MappedFile& file, const Reply& reply);

  FileReader& reader_;
  Indexes indexes_;
  // Each key points into its file.
  boost::unordered_flat_map<FileIdView, std::shared_ptr<MappedFile>> files_;
  std::size_t bytes_ = 0;
  MonoTime now_{};
  MonoTime swept_{};
  std::uint64_t not_found_ = 0;
};

}  // namespace kheat::user
