#pragma once

#include <cstddef>

#include "daemon/post/endpoint.h"

namespace kheat {

// Each has a thread, and reads history by itself.
inline constexpr std::size_t kMostPushes = 4;

// A [[push]] section of the configuration.
struct PushOptions {
  Endpoint endpoint{.timeout = 30 * kSecond};
  Nanos interval = kMinute;

  bool operator==(const PushOptions&) const = default;
};

}  // namespace kheat
