#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/model/archive.h"
#include "daemon/model/event.h"

namespace kheat {

// What one query runs over. Live answers, history and recordings differ in nothing else.
struct QueryInput {
  const Archive& archive;
  TimeRange range;
  // What is in the kernel now. Empty for a recording, whose events tell instead.
  std::function<std::vector<LoadedImage>()> loaded_images;
  // True once nobody waits for the answer any more. May be empty.
  std::function<bool()> cancelled;
  // If the archive is one host out of several: its name among them.
  std::string host;
  // Keeps an archive alive that was made for this input.
  std::shared_ptr<const Archive> owned;
};

enum class Dimension : std::uint8_t { thread, cpu, pid };

// Throws Error, naming the option that asks for it, if history has dropped the dimension.
void require_dimension(const QueryInput& input, Dimension dimension, std::string_view option);

// The same input over another range.
QueryInput narrowed(const QueryInput& input, TimeRange range);

}  // namespace kheat
