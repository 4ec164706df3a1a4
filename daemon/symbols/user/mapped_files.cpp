#include "daemon/symbols/user/mapped_files.h"

#include <fcntl.h>

#include <algorithm>

#include "common/error.h"
#include "common/text.h"
#include "daemon/base/log.h"

namespace kheat::user {
namespace {

using ContentState = FileContent::State;

constexpr std::size_t kMostVersions = 16;
constexpr std::size_t kMostIdleFiles = 2048;
constexpr std::size_t kMostIndexes = 1024;
constexpr std::uint64_t kMostIndexBytes = 128U << 20U;
// Indexes stay resident from one window to the next up to this much.
constexpr std::uint64_t kMostResidentBytes = 4U << 20U;
constexpr Nanos kIdleTime = 10 * kMinute;
constexpr Nanos kSweepPeriod = 10 * kSecond;
constexpr Nanos kFindPause = 500 * kMillisecond;
// A file that fails slowly may take one part in this many of a CPU.
constexpr int kPausePerFailedTime = 50;
constexpr Nanos kSlowFailure = 5 * kSecond;

bool is_anonymous(const FileId& id) {
  if (id.path == kVdsoPath) return false;
  return id.inode == 0 || id.path.starts_with("//anon") || id.path.starts_with("/dev/zero") ||
         id.path.starts_with("/anon_hugepage") || id.path.starts_with("/SYSV") ||
         id.path.starts_with('[');
}

Descriptors duplicates_of(const Descriptors& descriptors) {
  Descriptors copies;
  for (const UniqueFd& descriptor : descriptors) {
    UniqueFd copy(::fcntl(descriptor.get(), F_DUPFD_CLOEXEC, 0));
    if (copy) copies.push_back(std::move(copy));
  }
  return copies;
}

// Unlinking, renaming and chmod move only the time of change. Overwriting with `cp -p` does too,
// if size and time happen to agree, but not under a running process.
bool is_same_content(FileStamp known, const FileStamp& found, bool mapped_all_along) {
  if (mapped_all_along) known.changed = found.changed;
  return known == found;
}

}  // namespace

FileContent* MappedFile::seen_at(MonoTime mapped) const {
  for (auto version = versions.rbegin(); version != versions.rend(); ++version) {
    if (version->from <= mapped && mapped <= version->until) return version->content.get();
  }
  return nullptr;
}

FileContent* MappedFile::content_at(MonoTime mapped) const {
  if (!doubt && !versions.empty() && mapped > versions.back().until) {
    return versions.back().content.get();
  }
  return seen_at(mapped);
}

MappedFiles::MappedFiles(FileReader& reader, std::string cache_dir,
                         std::vector<std::string> debuginfod_urls)
    : reader_(reader),
      cache_dir_(std::move(cache_dir)),
      debuginfod_urls_(std::move(debuginfod_urls)),
      counts_{{"parsed", 0}, {"not_found", 0}, {"unreadable", 0}, {"indexes_evicted", 0}} {}

std::shared_ptr<MappedFile> MappedFiles::intern(FileId id) {
  if (is_anonymous(id)) return nullptr;
  constexpr std::string_view kDeleted = " (deleted)";
  if (id.path.ends_with(kDeleted)) id.path.resize(id.path.size() - kDeleted.size());
  std::shared_ptr<MappedFile>& file = files_[id];
  if (!file) file = std::make_shared<MappedFile>(MappedFile{.id = std::move(id)});
  file->last_used = now_;
  return file;
}

void MappedFiles::want(const std::shared_ptr<MappedFile>& file, const FileUse& use, MonoTime now) {
  file->last_used = now_ = now;
  const FileContent* content = file->seen_at(use.mapped);
  if (content != nullptr && !file->doubt && !content->needs_index(now)) return;
  const bool looked_lately = use.mapped < file->found && now - file->found < kFindPause;
  if (file->finding || looked_lately || !file->after_hang.allows(now)) return;
  file->found = now;
  file->finding = reader_.ask(FindFile{file->id, use.pid, use.parent_pid, use.start, use.end}, {},
                              [this, file, use](Reply reply, Descriptors descriptors) {
                                file->finding = false;
                                if (const auto* found = std::get_if<FileFound>(&reply)) {
                                  return on_found(*file, use, *found, std::move(descriptors));
                                }
                                ++counts_["not_found"];
                                ++file->misses;
                                const auto* failed = std::get_if<Failed>(&reply);
                                if (failed == nullptr || !failed->hung) return;
                                file->after_hang.fail(now_, kPauseAfterHang);
                                note_problem(file->id.path, "its file system does not answer");
                              });
}

void MappedFiles::on_found(MappedFile& file, const FileUse& use, const FileFound& found,
                           Descriptors fds) {
  file.doubt = false;
  file.misses = 0;
  file.after_hang = {};
  std::vector<MappedFile::Version>& versions = file.versions;
  const bool mapped_all_along =
      found.still_mapped && !versions.empty() && use.mapped <= versions.back().until;
  if (versions.empty() ||
      !is_same_content(versions.back().content->stamp, found.stamp, mapped_all_along)) {
    std::shared_ptr<FileContent>& content = contents_[found.stamp];
    if (!content) content = std::make_shared<FileContent>(FileContent{.stamp = found.stamp});
    if (versions.size() == kMostVersions) versions.erase(versions.begin());
    // A time in the future is another machine's, and says nothing about when the file changed.
    versions.push_back({found.changed > found.time ? found.time : found.changed, 0, content});
  }
  MappedFile::Version& version = versions.back();
  version.until = found.time;
  if (found.still_mapped) version.from = std::min(version.from, use.mapped);

  if (version.content->needs_index(now_)) {
    request_index(version.content, file.id.path, std::move(fds), false);
  }
}

void MappedFiles::request_index(const std::shared_ptr<FileContent>& content,
                                const std::string& path, Descriptors descriptors, bool fetch) {
  IndexFile request{.path = path, .stamp = content->stamp, .cache_dir = cache_dir_};
  for (const auto& held : indexes_) request.held.push_back(held.first);
  if (fetch) request.debuginfod_urls = debuginfod_urls_;
  const auto again = std::make_shared<Descriptors>();
  if (!fetch && !debuginfod_urls_.empty()) *again = duplicates_of(descriptors);

  const auto done = [this, content, path, fetch, again, asked = now_](Reply reply,
                                                                      Descriptors index) {
    try {
      if (const auto* indexed = std::get_if<FileIndexed>(&reply)) {
        if (!indexed->warning.empty() && !fetch) note_problem(path, indexed->warning);
        if (on_indexed(*content, *indexed, index) && indexed->stripped && !again->empty()) {
          request_index(content, path, std::move(*again), true);
        }
        return;
      }
    } catch (const Error& error) {
      reply = Failed{error.what()};
    }
    const auto* failed = std::get_if<Failed>(&reply);
    if (fetch) {
      ++counts_["debuginfod_misses"];
    } else if (failed != nullptr) {
      on_failed(*content, path, *failed, now_ - asked);
    }
  };
  if (reader_.ask(std::move(request), std::move(descriptors), done) && !fetch) {
    content->state = ContentState::indexing;
  }
}

bool MappedFiles::on_indexed(FileContent& content, const FileIndexed& indexed,
                             const Descriptors& descriptors) {
  if (indexed.parsed) ++counts_["parsed"];
  auto held = indexes_.find(indexed.key);
  if (held == indexes_.end() && !descriptors.empty()) {
    held =
        indexes_
            .emplace(indexed.key, std::make_shared<LoadedIndex>(indexed.key, descriptors[0].get()))
            .first;
  }
  if (!indexed.is_elf || held == indexes_.end()) {
    content.state = indexed.is_elf ? ContentState::absent : ContentState::not_elf;
    content.loaded = nullptr;
    return false;
  }
  content.state = ContentState::indexed;
  content.loaded = held->second;
  content.loaded->last_used = now_;
  return true;
}

void MappedFiles::on_failed(FileContent& content, const std::string& path, const Failed& failed,
                            Nanos took) {
  content.state = failed.interrupted ? ContentState::absent : ContentState::failed;
  if (failed.interrupted) return;
  content.retry.fail(now_, took > kSlowFailure ? took * kPausePerFailedTime : kSecond);
  ++counts_["unreadable"];
  note_problem(path, "no names, since " + failed.reason);
}

void MappedFiles::note_problem(const std::string& path, const std::string& problem) {
  last_problem_ = printable(fmt::format("{}: {}", path, problem));
  // Any user can cause these, so they must not flood the log.
  if (problem_logged_ != 0 && now_ - problem_logged_ < kSweepPeriod) return;
  problem_logged_ = now_;
  log::warning("{}", last_problem_);
}

void MappedFiles::trim_indexes(MonoTime now) {
  std::vector<LoadedIndex*> by_age;
  std::uint64_t bytes = 0;
  std::uint64_t touched = 0;
  for (const auto& held : indexes_) {
    by_age.push_back(held.second.get());
    bytes += held.second->file.bytes().size();
    if (held.second->last_used > released_) touched += held.second->file.bytes().size();
  }
  if (touched > kMostResidentBytes) {
    for (const LoadedIndex* loaded : by_age) {
      if (loaded->last_used > released_) loaded->file.release();
    }
    released_ = now;
  }
  std::sort(by_age.begin(), by_age.end(),
            [](const auto* a, const auto* b) { return a->last_used < b->last_used; });
  const std::size_t before = indexes_.size();
  for (const LoadedIndex* oldest : by_age) {
    const Nanos idle = now - oldest->last_used;
    const bool over = indexes_.size() > kMostIndexes || bytes > kMostIndexBytes;
    // Dropping one that is in use would only have it built again.
    const bool far_over = indexes_.size() > 2 * kMostIndexes || bytes > 4 * kMostIndexBytes;
    if (idle < kIdleTime && !(over && idle > kSweepPeriod) && !far_over) break;
    bytes -= oldest->file.bytes().size();
    indexes_.erase(ContentKey(oldest->key));
    if (over) ++counts_["indexes_evicted"];
  }
  if (indexes_.size() == before) return;
  for (const auto& entry : contents_) {
    FileContent& content = *entry.second;
    if (!content.loaded || indexes_.contains(content.loaded->key)) continue;
    content.loaded = nullptr;
    content.state = ContentState::absent;
  }
}

void MappedFiles::trim(MonoTime now) {
  now_ = now;
  trim_indexes(now);
  if (now - swept_ < kSweepPeriod) return;
  swept_ = now;
  const Nanos keep = files_.size() > kMostIdleFiles ? kSweepPeriod : kIdleTime;
  std::erase_if(files_, [&](const auto& entry) {
    return entry.second.use_count() == 1 && now - entry.second->last_used > keep;
  });
  std::erase_if(contents_, [](const auto& entry) { return entry.second.use_count() == 1; });
}

void MappedFiles::report(Health& health) const {
  for (const auto& count : counts_) health.counters["user_files." + count.first] = count.second;
  std::uint64_t bytes = 0;
  for (const auto& held : indexes_) bytes += held.second->file.bytes().size();
  health.counters["user_files.known"] = files_.size();
  health.counters["user_files.indexes"] = indexes_.size();
  health.counters["user_files.index_bytes"] = bytes;
  if (!last_problem_.empty()) {
    health.features.push_back({.name = "user_files", .reason = "last problem: " + last_problem_});
  }
}

}  // namespace kheat::user
