#pragma once

#include <functional>
#include <mutex>
#include <vector>

#include "daemon/model/window.h"

namespace kheat {

// Hands each window to the listeners, in order. Sampling begins before the services have
// subscribed, so it keeps the first windows until open(). Any thread.
class WindowFeed {
 public:
  // Returns false to unsubscribe.
  using Listener = std::function<bool(const WindowPtr&)>;

  // Never waits for a listener.
  void subscribe(Listener listener);

  void open();
  void publish(WindowPtr window);

  // Lets go of the listeners.
  void clear();

 private:
  void deliver();

  std::mutex joining_mutex_;
  std::vector<Listener> joining_;

  std::mutex delivery_mutex_;
  bool open_ = false;
  std::vector<WindowPtr> undelivered_;
  std::vector<Listener> listeners_;
};

}  // namespace kheat
