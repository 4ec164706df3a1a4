#include "daemon/store/store.h"

#include <fmt/format.h>
#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "daemon/base/log.h"
#include "daemon/store/format/metadata_codec.h"
#include "daemon/store/history/folded_rows.h"
#include "daemon/store/history/history_writer.h"
#include "daemon/store/history/reader.h"

namespace kheat {
namespace {

// With this much unpacked, the store's thread must be stuck on the disk.
constexpr Nanos kLongestBacklog = 12 * kSecond;
// If the collector stalls, what it has handed over is still written after this long.
constexpr std::chrono::milliseconds kLongestWait{4800};
// One round takes seconds at most, unless the disk hangs.
constexpr Nanos kLongestRound = kMinute;
constexpr std::chrono::minutes kLongestFlush{4};

// One thread of its own packs each block as it ends, and hands it to the history writer.
class LiveStore final : public Store {
 public:
  LiveStore(const StoreOptions& options, WallTime clock) : cache_(!options.state_dir.empty()) {
    if (!options.state_dir.empty()) writer_.emplace(options, clock, cache_, database_);
    redate_earlier_run();
    thread_ = std::thread([this] { run(); });
    pthread_setname_np(thread_.native_handle(), "kheat-store");
  }

  ~LiveStore() override {
    signal([&] { stopping_ = true; });
    thread_.join();
  }

  LiveStore(const LiveStore&) = delete;
  LiveStore& operator=(const LiveStore&) = delete;

  WindowPtr append(Window window) override {
    const Nanos lead = cache_.clock_lead().lead;
    WindowPtr kept = cache_.append(std::move(window));
    const bool clock_fell_back = cache_.clock_lead().lead >= lead + kShortestRedating;
    if (cache_.backlog() > kLongestBacklog) pack(false);
    if (cache_.block_is_due() || clock_fell_back) signal([&] { wanted_ = true; });
    return kept;
  }

  void flush() override {
    std::unique_lock lock(mutex_);
    const std::uint64_t ticket = ++flushes_asked_;
    changed_.notify_all();
    if (!changed_.wait_for(lock, kLongestFlush, [&] { return flushes_done_ >= ticket; })) {
      throw Error("cannot write history", "the disk does not answer");
    }
  }

  void reconfigure(const StoreOptions& options) override {
    if (writer_) writer_->reconfigure(options);
  }

  std::vector<Redating> redatings() const override {
    const std::lock_guard lock(redating_);
    return redatings_;
  }

  void report(Health& health) const override {
    cache_.report(health);
    if (writer_) {
      writer_->report(health);
    } else {
      health.features.push_back({"history", false,
                                 "there is no state directory, so ten minutes are kept in memory",
                                 "start kheatd with --state-dir"});
    }
    const std::lock_guard lock(mutex_);
    if (failure_) {
      health.problems.push_back(fmt::format("History is not being kept: {}.", *failure_));
    }
    if (const Nanos busy = round_began_ ? mono_now() - *round_began_ : 0ns; busy > kLongestRound) {
      health.problems.push_back(fmt::format(
          "Writing history has hung for {}. Check the disk; up to ten minutes wait in memory.",
          format_duration(busy)));
    }
  }

  std::optional<TimeRange> extent() const override { return cache_.extent(); }

  Resolution resolution(TimeRange range) const override { return cache_.resolution(range); }

  void scan(TimeRange range, const Needs& needs, const Visit& visit) const override {
    FoldedRows folded(needs);
    scan_history(cache_, database_, range, needs,
                 [&](const WindowPtr& window) { return visit(folded.counted(window)); });
  }

  std::vector<Event> events(TimeRange range) const override {
    std::vector<Event> events = read_history_events(cache_, database_, range);
    std::erase_if(events, [&](const Event& event) { return cache_.is_mended(event); });
    const WallTime evicted = writer_ ? writer_->limits().events_evicted_until() : WallTime{};
    if (evicted != WallTime{} && range.from < evicted) {
      const WallTime time = std::min(evicted, range.to) - 1ns;
      const auto later = std::partition_point(
          events.begin(), events.end(), [&](const Event& event) { return event.time < time; });
      events.insert(later, {.time = time,
                            .name = "earlier events were deleted",
                            .details = {{"reason", "to make room; raise history.max_size"}}});
    }
    return events;
  }

  std::optional<Bound> cut_short_by(TimeRange range) const override {
    if (!writer_) return std::nullopt;
    if (const auto bound = writer_->limits().cut_short_by(range)) return bound;
    const std::optional<TimeRange> whole = extent();
    if (!whole || !writer_->limits().has_evicted()) return std::nullopt;
    // Expiry removes no window younger than its tier's life, so if one is missing, max_size removed
    // it.
    for (const Tier& tier : kTiers) {
      const TimeRange young{std::max(range.from, whole->to - tier.life), range.to};
      if (tier.life != 0ns && young.from < young.to &&
          cache_.resolution(young).window > tier.resolution.window) {
        return Bound::history_detail;
      }
    }
    return std::nullopt;
  }

  std::optional<std::string> blob(BlobId id) const override {
    return read_history_blob(cache_, database_, id);
  }

  WallTime stamp_for(WallTime clock) const override { return cache_.stamp_for(clock); }

 private:
  template <typename Change>
  void signal(Change change) {
    {
      const std::lock_guard lock(mutex_);
      change();
    }
    changed_.notify_all();
  }

  void run() {
    std::unique_lock lock(mutex_);
    for (bool more = false; !stopping_;) {
      const bool woken = changed_.wait_for(lock, kLongestWait, [&] {
        return more || wanted_ || stopping_ || flushes_asked_ > flushes_done_;
      });
      const std::uint64_t asked = flushes_asked_;
      const bool flushing = asked > flushes_done_;
      const bool all = !woken || stopping_ || flushing;
      wanted_ = false;
      round_began_ = mono_now();
      lock.unlock();
      std::optional<std::string> failure;
      try {
        more = work(all, flushing);
      } catch (const std::exception& error) {
        log::error("cannot keep history: {}", error.what());
        failure = error.what();
        more = false;
      }
      lock.lock();
      round_began_.reset();
      failure_ = std::move(failure);
      if (!more && std::exchange(flushes_done_, asked) != asked) changed_.notify_all();
    }
    lock.unlock();
    pack(true);
    if (writer_) writer_->last_round();
  }

  bool work(bool all, bool flushing) {
    pack(all || cache_.clock_lead().lead >= kShortestRedating);
    const std::optional<Redating> redating = cache_.due_redating();
    const bool redated = redating && redate(*redating);
    return (writer_ && writer_->round(flushing || redated)) || redated;
  }

  bool redate(const Redating& redating) {
    const std::lock_guard under_way(redating_);
    if (writer_ && !writer_->redate(redating)) return false;
    redatings_.push_back(redating);
    {
      const std::lock_guard lock(packing_);
      cache_.redate(redating);
    }
    log::warning("the clock was ahead and has come back, so history from {} on is dated {} earlier",
                 format_rfc3339(redating.hole.to), format_duration(redating.by));
    return true;
  }

  // If the clock came back while no daemon ran, the size of its step is unknown. But a hole that no
  // event accounts for, such as a stop or a suspend, took no real time, so all of it is closed.
  void redate_earlier_run() {
    while (std::optional<Redating> redating = cache_.due_redating()) {
      const Nanos length = redating->hole.to - redating->hole.from;
      const WallTime middle = redating->hole.from + length / 2;
      if (redating->by > length / 2 && events({middle, middle + 1ns}).empty()) {
        redating->by = length;
      }
      if (!redate(*redating)) return;
    }
  }

  void pack(bool all) {
    const std::lock_guard lock(packing_);
    for (;;) {
      const std::vector<WindowPtr> windows = cache_.next_to_pack(all);
      if (windows.empty()) return;
      std::vector<PackedBlockPtr> blocks;
      try {
        make_blocks(windows, blocks);
      } catch (const std::exception& error) {
        cache_.note(gap_event({windows.front()->start, windows.back()->end}, error.what()));
      }
      cache_.packed(windows, blocks);
    }
  }

  void make_blocks(const std::vector<WindowPtr>& windows, std::vector<PackedBlockPtr>& blocks) {
    const auto add = [&](PackedBlock block) {
      blocks.push_back(std::make_shared<const PackedBlock>(std::move(block)));
    };
    add(pack_windows(kTiers[0], windows, Summary::include));
    std::vector<Event> events;
    for (const WindowPtr& window : windows) {
      events.insert(events.end(), window->events.begin(), window->events.end());
      for (const Blob& blob : window->blobs) add({.data = encode_blob(blob, window->end)});
    }
    for (std::span<const Event> rest = events; !rest.empty();) {
      const auto some = rest.first(std::min(rest.size(), kEventsPerBlock));
      add({.data = encode_events(cache_.next_event_serial(), some)});
      rest = rest.subspan(some.size());
    }
  }

  // Reading can find damage, which the block cache records.
  mutable BlockCache cache_;
  Database database_;
  std::optional<HistoryWriter> writer_;

  std::mutex packing_;
  mutable std::mutex redating_;
  std::vector<Redating> redatings_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  bool wanted_ = true;
  bool stopping_ = false;
  std::uint64_t flushes_asked_ = 0;
  std::uint64_t flushes_done_ = 0;
  std::optional<MonoTime> round_began_;
  std::optional<std::string> failure_;  // of the last round
  std::thread thread_;
};

}  // namespace

std::unique_ptr<Store> open_store(const StoreOptions& options, WallTime clock) {
  return std::make_unique<LiveStore>(options, clock);
}

}  // namespace kheat
