#pragma once

#include <functional>
#include <vector>

#include "daemon/model/event.h"
#include "daemon/store/archive.h"

namespace kheat {

// What one query runs over. Live answers, history and recordings differ in nothing else.
struct Source {
  const Archive& archive;
  TimeRange range;
  // What is in the kernel now. Empty for a recording, whose events tell instead.
  std::function<std::vector<LoadedImage>()> loaded_images;
  // True once nobody waits for the answer any more. May be empty.
  std::function<bool()> cancelled;
};

}  // namespace kheat
