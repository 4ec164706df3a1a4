#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "daemon/base/token_bucket.h"
#include "daemon/model/event.h"

namespace kheat {

// What is loaded in the kernel now, and the events of its coming and going. list() and
// latest_unloads() are for any thread, the rest for the collector's.
class KernelInventory {
 public:
  // Whether an image's coming and going are events. It is listed either way.
  enum class Events : std::uint8_t { made, left_out };

  // `key` tells apart images with the same name: it is the address of the code, or 0. A `time` of 0
  // means that the image was loaded before the daemon started, and makes no event.
  void add(std::uint64_t key, LoadedImage image, MonoTime time, Events events = Events::made);
  void remove(std::uint64_t key, const std::string& name, MonoTime time);

  std::vector<LoadedImage> list() const;
  // An unloaded image leaves list() at once, but its event appears only when its window has ended
  // and been named. This bridges that time: it gives the unloads that take_events() has not taken
  // yet, and those that it took last.
  std::vector<Event> latest_unloads() const;
  // Lets `change` add to the details of each entry, under the lock.
  void revise(const std::function<void(LoadedImage&)>& change);

  // The events since the last call. A token bucket limits those of BPF programs and trampolines to
  // 10 a second, after a burst of 2,000. A notice counts the rest.
  std::vector<Event> take_events();
  std::uint64_t events_turned_away() const { return turned_away_; }

 private:
  struct Entry {
    LoadedImage image;
    Events events = Events::made;
  };

  void record(EventKind kind, const LoadedImage& image, MonoTime time);

  mutable std::mutex mutex_;
  std::map<std::pair<std::uint64_t, std::string>, Entry> loaded_;
  std::vector<Event> events_;
  std::vector<Event> unloads_taken_;
  TokenBucket event_budget_{100 * kMillisecond, 2000};
  std::uint64_t turned_away_ = 0;
  std::uint64_t turned_away_reported_ = 0;
};

}  // namespace kheat
