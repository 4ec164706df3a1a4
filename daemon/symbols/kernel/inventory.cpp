#include "daemon/symbols/kernel/inventory.h"

#include <algorithm>
#include <iterator>

#include "common/text.h"

namespace kheat {
namespace {

void append_unloads(const std::vector<Event>& events, std::vector<Event>& to) {
  std::copy_if(events.begin(), events.end(), std::back_inserter(to),
               [](const Event& event) { return event.kind == EventKind::unload; });
}

}  // namespace

void KernelInventory::add(std::uint64_t key, LoadedImage image, MonoTime time, Events events) {
  auto identity = std::pair(key, image.name);
  image.name = valid_utf8(image.name);
  const std::lock_guard lock(mutex_);
  if (time != MonoTime{}) {
    image.since = wall_time_of(time);
    if (events == Events::made) record(EventKind::load, image, time);
  }
  loaded_.insert_or_assign(std::move(identity), Entry{std::move(image), events});
}

void KernelInventory::remove(std::uint64_t key, const std::string& name, MonoTime time) {
  const std::lock_guard lock(mutex_);
  const auto gone = loaded_.extract({key, name});
  if (!gone || gone.mapped().events == Events::left_out) return;
  LoadedImage& image = gone.mapped().image;
  // The unload event leaves out the details that the load event had. Code from before the daemon
  // had no load event, so it keeps them all.
  if (image.since != WallTime{}) {
    std::erase_if(image.details, [](const auto& detail) {
      return detail.first != "id" && detail.first != "type" && detail.first != "attached_to" &&
             detail.first != "programs";
    });
  }
  record(EventKind::unload, image, time);
}

void KernelInventory::record(EventKind kind, const LoadedImage& image, MonoTime time) {
  if (image.kind != ImageKind::module && !event_budget_.take(time)) {
    ++turned_away_;
    return;
  }
  events_.push_back({wall_time_of(time), kind, image.name, image.kind, 0ns, image.details});
}

std::vector<LoadedImage> KernelInventory::list() const {
  const std::lock_guard lock(mutex_);
  std::vector<LoadedImage> images;
  images.reserve(loaded_.size());
  for (const auto& entry : loaded_) images.push_back(entry.second.image);
  return images;
}

std::vector<Event> KernelInventory::latest_unloads() const {
  const std::lock_guard lock(mutex_);
  std::vector<Event> unloads = unloads_taken_;
  append_unloads(events_, unloads);
  return unloads;
}

void KernelInventory::revise(const std::function<void(LoadedImage&)>& change) {
  const std::lock_guard lock(mutex_);
  for (auto& entry : loaded_) change(entry.second.image);
}

std::vector<Event> KernelInventory::take_events() {
  const std::lock_guard lock(mutex_);
  unloads_taken_.clear();
  append_unloads(events_, unloads_taken_);
  if (const std::uint64_t unlisted = turned_away_ - turned_away_reported_) {
    events_.push_back({.time = wall_now(),
                       .kind = EventKind::notice,
                       .name = with_commas(unlisted) + " more BPF loads and unloads"});
    turned_away_reported_ = turned_away_;
  }
  return std::exchange(events_, {});
}

}  // namespace kheat
