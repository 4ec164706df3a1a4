#include "daemon/store/store.h"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "daemon/base/log.h"
#include "daemon/store/format/note_codec.h"
#include "daemon/store/history/keeper.h"
#include "daemon/store/history/reader.h"

namespace kheat {
namespace {

// With this much unpacked, the store's thread must be stuck on the disk.
constexpr Nanos kLongestBacklog = 12 * kSecond;
// If the collector stalls, what it has handed over is still written after this long.
constexpr std::chrono::milliseconds kLongestWait{4800};

// One thread of its own packs each block as it ends, and hands it to the keeper.
class LiveStore final : public Store {
 public:
  explicit LiveStore(const StoreOptions& options) : ledger_(!options.state_dir.empty()) {
    if (!options.state_dir.empty()) keeper_.emplace(options, ledger_, database_);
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
    WindowPtr kept = ledger_.append(std::move(window));
    if (ledger_.backlog() > kLongestBacklog) pack(false);
    if (ledger_.block_is_due()) signal([&] { wanted_ = true; });
    return kept;
  }

  void flush() override {
    std::unique_lock lock(mutex_);
    const std::uint64_t ticket = ++flushes_asked_;
    changed_.notify_all();
    changed_.wait(lock, [&] { return flushes_done_ >= ticket; });
  }

  void reconfigure(const StoreOptions& options) override {
    if (keeper_) keeper_->reconfigure(options);
  }

  void report(Health& health) const override {
    ledger_.report(health);
    if (keeper_) {
      keeper_->report(health);
    } else {
      health.features.push_back({"history", false,
                                 "there is no state directory, so ten minutes are kept in memory",
                                 "start kheatd with --state-dir"});
    }
  }

  std::optional<TimeRange> extent() const override { return ledger_.extent(); }

  Resolution resolution(TimeRange range) const override { return ledger_.resolution(range); }

  void scan(TimeRange range, const Needs& needs, const Visit& visit) const override {
    scan_history(ledger_, database_, range, needs, visit);
  }

  std::vector<Event> events(TimeRange range) const override {
    return read_history_events(ledger_, database_, range);
  }

  std::optional<std::string> blob(BlobId id) const override {
    return read_history_blob(ledger_, database_, id);
  }

  WallTime stamp_for(WallTime clock) const override { return ledger_.stamp_for(clock); }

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
      lock.unlock();
      more = work(all, flushing);
      lock.lock();
      if (!more && std::exchange(flushes_done_, asked) != asked) changed_.notify_all();
    }
    lock.unlock();
    pack(true);
    if (keeper_) keeper_->last_round();
  }

  bool work(bool all, bool flushing) {
    try {
      pack(all);
      return keeper_ && keeper_->round(flushing);
    } catch (const std::exception& error) {
      log::error("cannot keep history: {}", error.what());
      return false;
    }
  }

  void pack(bool all) {
    const std::lock_guard lock(packing_);
    for (;;) {
      const std::vector<WindowPtr> windows = ledger_.next_to_pack(all);
      if (windows.empty()) return;
      std::vector<PackedBlockPtr> blocks;
      try {
        make_blocks(windows, blocks);
      } catch (const std::exception& error) {
        ledger_.note(gap_event({windows.front()->start, windows.back()->end}, error.what()));
      }
      ledger_.packed(windows, blocks);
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
      add({.data = encode_events(ledger_.next_event_serial(), some)});
      rest = rest.subspan(some.size());
    }
  }

  // Reading can find damage, which the ledger records.
  mutable Ledger ledger_;
  Database database_;
  std::optional<Keeper> keeper_;

  std::mutex packing_;

  std::mutex mutex_;
  std::condition_variable changed_;
  bool wanted_ = true;
  bool stopping_ = false;
  std::uint64_t flushes_asked_ = 0;
  std::uint64_t flushes_done_ = 0;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<Store> open_store(const StoreOptions& options) {
  return std::make_unique<LiveStore>(options);
}

}  // namespace kheat
