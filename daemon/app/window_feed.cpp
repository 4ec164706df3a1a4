#include "daemon/app/window_feed.h"

#include <utility>

#include "daemon/base/log.h"

namespace kheat {
namespace {

bool stays_after(const WindowFeed::Listener& listener, const WindowPtr& window) {
  try {
    return listener(window);
  } catch (const std::bad_alloc&) {
    // Logging it would need memory too.
    return true;
  } catch (const std::exception& error) {
    log::error("a part of the daemon missed a window: {}", error.what());
    return true;
  }
}

}  // namespace

void WindowFeed::subscribe(Listener listener) {
  const std::lock_guard lock(joining_mutex_);
  joining_.push_back(std::move(listener));
}

void WindowFeed::open() {
  const std::lock_guard lock(delivery_mutex_);
  open_ = true;
  deliver();
}

void WindowFeed::publish(WindowPtr window) {
  const std::lock_guard lock(delivery_mutex_);
  undelivered_.push_back(std::move(window));
  if (open_) deliver();
}

void WindowFeed::deliver() {
  {
    const std::lock_guard lock(joining_mutex_);
    listeners_.reserve(listeners_.size() + joining_.size());
    for (Listener& listener : joining_) listeners_.push_back(std::move(listener));
    joining_.clear();
  }
  for (const WindowPtr& window : std::exchange(undelivered_, {})) {
    std::erase_if(listeners_,
                  [&window](const Listener& listener) { return !stays_after(listener, window); });
  }
}

void WindowFeed::clear() {
  const std::scoped_lock lock(delivery_mutex_, joining_mutex_);
  listeners_.clear();
  joining_.clear();
}

}  // namespace kheat
