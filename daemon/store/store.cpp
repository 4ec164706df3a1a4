#include "daemon/store/store.h"

#include <deque>
#include <mutex>

#include "common/error.h"

namespace kheat {
namespace {

class MemoryStore final : public Store {
 public:
  WindowPtr append(Window window) override {
    auto kept = std::make_shared<const Window>(std::move(window));
    const std::lock_guard lock(mutex_);
    windows_.push_back(kept);
    while (windows_.front()->end < kept->end - 10 * kMinute) windows_.pop_front();
    return kept;
  }

  void flush() override {}

  void reconfigure(const StoreOptions& /*options*/) override {}

  void report(Health& health) const override {
    health.counters["history.windows"] = snapshot().size();
  }

  std::optional<TimeRange> extent() const override {
    const std::lock_guard lock(mutex_);
    if (windows_.empty()) return std::nullopt;
    return TimeRange{windows_.front()->start, windows_.back()->end};
  }

  Resolution resolution(TimeRange /*range*/) const override { return {}; }

  void scan(TimeRange range, const Needs& /*needs*/, const Visit& visit) const override {
    for (const WindowPtr& window : snapshot()) {
      const WallTime middle = window->start + (window->end - window->start) / 2;
      if (middle >= range.from && middle < range.to && !visit(window)) return;
    }
  }

  std::vector<Event> events(TimeRange range) const override {
    std::vector<Event> found;
    for (const WindowPtr& window : snapshot()) {
      for (const Event& event : window->events) {
        if (event.time >= range.from && event.time < range.to) found.push_back(event);
      }
    }
    return found;
  }

  std::optional<std::string> blob(BlobId id) const override {
    for (const WindowPtr& window : snapshot()) {
      for (const Blob& blob : window->blobs) {
        if (blob.id == id) return blob.content;
      }
    }
    return std::nullopt;
  }

 private:
  std::deque<WindowPtr> snapshot() const {
    const std::lock_guard lock(mutex_);
    return windows_;
  }

  mutable std::mutex mutex_;
  std::deque<WindowPtr> windows_;
};

}  // namespace

std::unique_ptr<Store> open_store(const StoreOptions& /*options*/) {
  return std::make_unique<MemoryStore>();
}

std::unique_ptr<Archive> open_recordings(const std::vector<std::string>& /*paths*/,
                                         bool /*salvage*/) {
  throw Error("this build cannot read recordings");
}

}  // namespace kheat
