#include "daemon/symbols/user/indexes.h"

#include <fcntl.h>

#include <algorithm>

#include "common/error.h"
#include "common/text.h"
#include "daemon/base/log.h"

namespace kheat::user {
namespace {

using ContentState = FileContent::State;

constexpr std::size_t kMostIndexes = 1024;
constexpr std::uint64_t kMostIndexBytes = 128U << 20U;
// Indexes stay resident from one window to the next up to this much.
constexpr std::uint64_t kMostResidentBytes = 4U << 20U;
constexpr Nanos kIndexInUse = 10 * kSecond;
constexpr Nanos kIdleIndexTime = 10 * kMinute;

// A smaller file is parsed about as quickly as it is recognised.
constexpr std::uint64_t kSmallestLookalike = 1U << 20U;
constexpr std::size_t kMostLookalikes = 128;  // each holds two descriptors
constexpr Nanos kLongestLookalikeWait = 10 * kSecond;

// After a slow failure, the pause is this many times as long, so retries take about 2% of a CPU.
constexpr int kPausePerFailedTime = 50;
constexpr Nanos kSlowFailure = 5 * kSecond;
constexpr Nanos kLongestPauseAfterFailure = 30 * kMinute;
// When this many files fail in a row, the fault is in the helper and not in the files.
constexpr unsigned kFailuresOfTheReader = 5;
constexpr Nanos kPauseAfterFetch = 10 * kMinute;
// Any user can cause problems, so they must not flood the log.
constexpr Nanos kPauseAfterWarning = 10 * kSecond;

Descriptors duplicates_of(const Descriptors& descriptors) {
  Descriptors copies;
  for (const UniqueFd& descriptor : descriptors) {
    UniqueFd copy(::fcntl(descriptor.get(), F_DUPFD_CLOEXEC, 0));
    if (copy) copies.push_back(std::move(copy));
  }
  return copies;
}

}  // namespace

Indexes::Indexes(FileReader& reader, std::string cache_dir,
                 std::vector<std::string> debuginfod_urls)
    : reader_(reader),
      cache_dir_(std::move(cache_dir)),
      debuginfod_urls_(std::move(debuginfod_urls)) {}

std::shared_ptr<FileContent> Indexes::content(const FileStamp& stamp) {
  std::shared_ptr<FileContent>& content = contents_[stamp];
  if (!content) content = std::make_shared<FileContent>(FileContent{.stamp = stamp});
  return content;
}

MonoTime Indexes::last_used(const ContentKey& key) const {
  const auto held = loaded_.find(key);
  return held != loaded_.end() ? held->second->last_used : MonoTime{};
}

void Indexes::request(std::shared_ptr<FileContent> content, std::string path,
                      Descriptors descriptors) {
  const std::uint64_t size = content->stamp.size;
  Job job{std::move(content), std::move(path), std::move(descriptors)};
  const auto alike = by_size_.find(size);
  if (alike == by_size_.end()) {
    if (send(std::move(job)) && size >= kSmallestLookalike) by_size_[size].since = now_;
  } else if (held_back_ < kMostLookalikes) {
    ++held_back_;
    job.content->state = ContentState::indexing;
    alike->second.waiting.push_back(std::move(job));
  } else {
    ++put_off_;
  }
}

void Indexes::release_lookalikes(std::uint64_t size) {
  auto alike = by_size_.extract(size);
  if (!alike) return;
  held_back_ -= alike.mapped().waiting.size();
  for (Job& job : alike.mapped().waiting) {
    job.content->state = ContentState::absent;
    send(std::move(job));
  }
}

IndexFile Indexes::request_for(const Job& job) const {
  IndexFile request{.path = job.path, .stamp = job.content->stamp, .cache_dir = cache_dir_};
  for (const auto& held : loaded_) request.held.push_back(held.first);
  return request;
}

bool Indexes::send(Job job) {
  // The helper takes the descriptors, and a fetch needs them again.
  const auto kept = std::make_shared<Job>(Job{job.content, job.path});
  if (!debuginfod_urls_.empty()) kept->descriptors = duplicates_of(job.descriptors);
  const auto done = [this, kept, asked = now_](const Reply& reply, const Descriptors& index) {
    const std::uint64_t size = kept->content->stamp.size;
    on_reply(std::move(*kept), reply, index, now_ - asked);
    release_lookalikes(size);
  };
  if (!reader_.ask(request_for(job), std::move(job.descriptors), done)) return false;
  job.content->state = ContentState::indexing;
  return true;
}

// Null if the helper sent no index because the request listed it as held, and it has since been
// evicted. Throws Error.
std::shared_ptr<LoadedIndex> Indexes::load(const FileIndexed& indexed, const Descriptors& index) {
  if (indexed.parsed) ++parsed_;
  if (indexed.cached) cache_unwritable_.clear();
  if (indexed.cache_error != 0) {
    cache_unwritable_.note(
        printable(fmt::format("Symbols cannot be cached in {} ({}), so they stay in memory. Make "
                              "that folder writable, or free its disk.",
                              cache_dir_, errno_text(indexed.cache_error))),
        now_);
  }
  auto held = loaded_.find(indexed.key);
  if (held == loaded_.end()) {
    if (index.empty()) return nullptr;
    const auto loaded = std::make_shared<LoadedIndex>(indexed.key, index[0].get());
    held = loaded_.emplace(indexed.key, loaded).first;
    bytes_ += loaded->file.bytes().size();
  }
  held->second->last_used = now_;
  return held->second;
}

void Indexes::on_reply(Job job, const Reply& reply, const Descriptors& index, Nanos took) {
  if (const auto* failed = std::get_if<Failed>(&reply)) return on_failed(job, *failed, took);
  FileContent& content = *job.content;
  content.bound.reset();
  failed_in_a_row_ = 0;
  nothing_readable_.clear();
  const auto* indexed = std::get_if<FileIndexed>(&reply);
  if (indexed == nullptr || !indexed->is_elf) {
    content.state = ContentState::not_elf;
    return;
  }
  try {
    content.loaded = load(*indexed, index);
  } catch (const Error& error) {
    return on_failed(job, {error.what()}, took);
  }
  content.state = content.loaded ? ContentState::indexed : ContentState::absent;
  if (!indexed->warning.empty()) note_problem(job.path, indexed->warning);
  if (content.loaded && indexed->stripped && !job.descriptors.empty()) {
    fetch_debug_file(std::move(job));
  }
}

void Indexes::on_failed(const Job& job, const Failed& failed, Nanos took) {
  job.content->state = failed.interrupted ? ContentState::absent : ContentState::failed;
  if (failed.interrupted) return;
  if (failed.over_limit) {
    job.content->bound = Bound::file_size;
  } else if (!job.content->retry.has_failed()) {
    ++failed_in_a_row_;
  }
  if (failed_in_a_row_ >= kFailuresOfTheReader) {
    nothing_readable_.note(
        printable(fmt::format("No new program can be read, so they get no names. For the last, {}. "
                              "Check the limits that kheatd runs under.",
                              failed.reason)),
        now_);
  }
  const Nanos pause = took > kSlowFailure ? took * kPausePerFailedTime : 0ns;
  job.content->retry.fail(now_, kRequestPace, std::min(pause, kLongestPauseAfterFailure));
  ++unreadable_;
  note_problem(job.path, "no names, since " + failed.reason);
}

// The index of the fetched debug file replaces the stripped one, for every copy of the file.
void Indexes::fetch_debug_file(Job job) {
  const std::shared_ptr<LoadedIndex> stripped = job.content->loaded;
  if (!stripped->fetch_pause.allows(now_)) return;
  IndexFile request = request_for(job);
  request.debuginfod_urls = debuginfod_urls_;
  const auto done = [this, stripped](const Reply& reply, const Descriptors& index) {
    std::shared_ptr<LoadedIndex> named;
    try {
      const auto* indexed = std::get_if<FileIndexed>(&reply);
      if (indexed != nullptr && indexed->is_elf) named = load(*indexed, index);
    } catch (const Error&) {
      named = nullptr;
    }
    if (!named) {
      ++debuginfod_misses_;
      return;
    }
    stripped->fetch_pause = {};
    for (const auto& entry : contents_) {
      if (entry.second->loaded == stripped) entry.second->loaded = named;
    }
  };
  if (reader_.ask(std::move(request), std::move(job.descriptors), done)) {
    stripped->fetch_pause.fail(now_, kRequestPace, kPauseAfterFetch);
  }
}

void Indexes::note_problem(const std::string& path, const std::string& problem) {
  last_problem_ = printable(fmt::format("{}: {}", path, problem));
  if (problem_logged_ != MonoTime{} && now_ - problem_logged_ < kPauseAfterWarning) return;
  problem_logged_ = now_;
  log::warning("{}", last_problem_);
}

void Indexes::evict() {
  std::vector<LoadedIndex*> by_age;
  by_age.reserve(loaded_.size());
  for (const auto& held : loaded_) by_age.push_back(held.second.get());
  std::sort(by_age.begin(), by_age.end(),
            [](const auto* a, const auto* b) { return a->last_used < b->last_used; });
  for (const LoadedIndex* oldest : by_age) {
    const Nanos idle = now_ - oldest->last_used;
    const bool over = loaded_.size() > kMostIndexes || bytes_ > kMostIndexBytes;
    // Dropping one that is in use would only have it built again.
    const bool far_over = loaded_.size() > 2 * kMostIndexes || bytes_ > 4 * kMostIndexBytes;
    if (idle < kIdleIndexTime && !(over && idle > kIndexInUse) && !far_over) break;
    bytes_ -= oldest->file.bytes().size();
    loaded_.erase(ContentKey(oldest->key));
    if (over) ++evicted_;
  }
  if (loaded_.size() == by_age.size()) return;
  for (const auto& entry : contents_) {
    FileContent& content = *entry.second;
    if (!content.loaded || loaded_.contains(content.loaded->key)) continue;
    if (now_ - content.loaded->last_used <= kIndexInUse) content.bound = Bound::symbol_memory;
    content.loaded = nullptr;
    content.state = ContentState::absent;
  }
}

void Indexes::trim() {
  for (auto next = by_size_.begin(); next != by_size_.end();) {
    const auto alike = next++;
    if (now_ - alike->second.since > kLongestLookalikeWait) release_lookalikes(alike->first);
  }
  if (loaded_.size() > kMostIndexes || bytes_ > kMostIndexBytes) evict();
  if (bytes_ <= kMostResidentBytes) return;
  std::uint64_t touched = 0;
  for (const auto& held : loaded_) {
    if (held.second->last_used > released_) touched += held.second->file.bytes().size();
  }
  if (touched <= kMostResidentBytes) return;
  for (const auto& held : loaded_) {
    if (held.second->last_used > released_) held.second->file.release();
  }
  released_ = now_;
}

void Indexes::sweep() {
  std::erase_if(contents_, [](const auto& entry) { return entry.second.use_count() == 1; });
  evict();
}

void Indexes::report(Health& health) const {
  health.counters["user_files.parsed"] = parsed_;
  health.counters["user_files.unreadable"] = unreadable_;
  health.counters["user_files.put_off"] = put_off_;
  health.counters["user_files.debuginfod_misses"] = debuginfod_misses_;
  health.counters["user_files.indexes"] = loaded_.size();
  health.counters["user_files.indexes_evicted"] = evicted_;
  health.counters["user_files.index_bytes"] = bytes_;
  nothing_readable_.report(health, now_);
  cache_unwritable_.report(health, now_);
  if (!last_problem_.empty()) {
    health.features.push_back({.name = "user_files", .reason = "last problem: " + last_problem_});
  }
}

}  // namespace kheat::user
