#include "daemon/symbols/user/mapped_files.h"

#include <algorithm>

namespace kheat::user {
namespace {

constexpr std::size_t kMostVersions = 16;
constexpr std::size_t kMostIdleFiles = 2048;
constexpr Nanos kIdleFileTime = 10 * kMinute;
constexpr Nanos kFileSweepPeriod = 10 * kSecond;
constexpr Nanos kFindPause = 500 * kMillisecond;

bool is_anonymous(const FileIdView& id) {
  return id.path != kVdsoPath && (id.inode == 0 || names_anonymous_memory(id.path));
}

// With its slot in the map, and the allocator's share.
std::size_t footprint_of(const MappedFile& file) { return sizeof file + file.id.path.size() + 128; }

// Unlinking, renaming and chmod change only the ctime. Overwriting with `cp -p` does too, if size
// and time happen to agree, but not under a running process.
bool is_same_content(FileStamp known, const FileStamp& found, bool mapped_all_along) {
  if (mapped_all_along) known.changed = found.changed;
  return known == found;
}

// The kernel's records give all subvolumes of a file system one device, so files in two snapshots
// can have one id and differ.
bool are_rivals(const FileContent& a, const FileContent& b) {
  return a.stamp.device != b.stamp.device && a.loaded != b.loaded &&
         (a.stamp.size != b.stamp.size || a.stamp.modified != b.stamp.modified);
}

}  // namespace

bool names_anonymous_memory(std::string_view path) {
  return path.starts_with("//anon") || path.starts_with("/dev/zero") ||
         path.starts_with("/anon_hugepage") || path.starts_with("/SYSV") ||
         (path.starts_with('[') && path != kVdsoPath);
}

FileContent* MappedFile::seen_at(MonoTime mapped) const {
  FileContent* newest = nullptr;
  for (auto version = versions.rbegin(); version != versions.rend(); ++version) {
    if (mapped < version->from) continue;
    if (newest == nullptr && mapped <= version->until) newest = version->content.get();
    if (newest != nullptr && are_rivals(*newest, *version->content)) return nullptr;
  }
  return newest;
}

FileContent* MappedFile::content_at(MonoTime mapped) const {
  if (doubt || versions.empty()) return seen_at(mapped);
  return seen_at(std::min(mapped, versions.back().until));
}

std::shared_ptr<MappedFile> MappedFiles::intern(FileIdView id) {
  if (is_anonymous(id)) return nullptr;
  constexpr std::string_view kDeleted = " (deleted)";
  if (id.path.ends_with(kDeleted)) id.path.remove_suffix(kDeleted.size());
  auto known = files_.find(id);
  if (known == files_.end()) {
    const auto file = std::make_shared<MappedFile>();
    file->id = {id.device_major, id.device_minor, id.inode, id.generation, std::string(id.path)};
    known = files_.emplace(FileIdView::of(file->id), file).first;
    bytes_ += footprint_of(*file);
  }
  known->second->last_used = now_;
  return known->second;
}

void MappedFiles::want(const std::shared_ptr<MappedFile>& file, const FileUse& use, MonoTime now) {
  advance(now);
  file->last_used = now;
  const FileContent* content = file->seen_at(use.mapped);
  if (content != nullptr && !file->doubt && !content->needs_index(now)) return;
  const bool looked_lately = use.mapped < file->found && now - file->found < kFindPause;
  if (file->finding || looked_lately || !file->after_hang.allows(now)) return;
  const auto done = [this, file, use](const Reply& reply, Descriptors descriptors) {
    file->finding = false;
    const auto* found = std::get_if<FileFound>(&reply);
    if (found == nullptr) return on_missed(*file, reply);
    on_found(*file, use, *found, std::move(descriptors));
  };
  file->found = now;
  file->finding =
      reader_.ask(FindFile{file->id, use.pid, use.parent_pid, use.start, use.end}, {}, done);
}

void MappedFiles::on_missed(MappedFile& file, const Reply& reply) {
  ++not_found_;
  ++file.misses;
  if (!has_hung(reply)) return;
  file.after_hang.fail(now_, kRequestPace, kPauseAfterHang);
  indexes_.note_problem(file.id.path, "its file system does not answer");
}

void MappedFiles::on_found(MappedFile& file, const FileUse& use, const FileFound& found,
                           Descriptors fds) {
  file.doubt = false;
  file.has_true_inode = found.has_true_inode;
  file.misses = 0;
  file.after_hang = {};
  std::vector<MappedFile::Version>& versions = file.versions;
  const bool mapped_all_along =
      found.still_mapped && !versions.empty() && use.mapped <= versions.back().until;
  if (versions.empty() ||
      !is_same_content(versions.back().content->stamp, found.stamp, mapped_all_along)) {
    // A time in the future is another machine's, and says nothing about when the file changed.
    MappedFile::Version next{std::min(found.changed, found.time), MonoTime{},
                             indexes_.content(found.stamp)};
    // Searches that go back and forth between subvolumes must not crowd one of them out.
    std::erase_if(versions, [&](const MappedFile::Version& earlier) {
      if (earlier.content == next.content) next.from = std::min(next.from, earlier.from);
      return earlier.content == next.content;
    });
    if (versions.size() == kMostVersions) versions.erase(versions.begin());
    versions.push_back(std::move(next));
  }
  MappedFile::Version& version = versions.back();
  version.until = found.time;
  if (found.still_mapped) version.from = std::min(version.from, use.mapped);
  if (version.content->needs_index(now_)) {
    indexes_.request(version.content, file.id.path, std::move(fds));
  }
}

void MappedFiles::forget_unmapped(MonoTime used_by) {
  boost::unordered::erase_if(files_, [&](const auto& entry) {
    if (entry.second.use_count() > 1 || entry.second->last_used > used_by) return false;
    bytes_ -= footprint_of(*entry.second);
    return true;
  });
}

void MappedFiles::trim(MonoTime now) {
  advance(now);
  indexes_.trim();
  if (now - swept_ < kFileSweepPeriod) return;
  swept_ = now;
  forget_unmapped(now - (files_.size() > kMostIdleFiles ? kFileSweepPeriod : kIdleFileTime));
  indexes_.sweep();
}

void MappedFiles::report(Health& health) const {
  health.counters["user_files.known"] = files_.size();
  health.counters["user_files.not_found"] = not_found_;
  indexes_.report(health);
}

}  // namespace kheat::user
