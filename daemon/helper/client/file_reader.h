#pragma once

#include <cstdint>
#include <functional>

#include "common/time.h"
#include "daemon/base/backoff.h"
#include "daemon/helper/protocol/messages.h"
#include "daemon/process/channel.h"

namespace kheat::user {

// For asking again after a request has failed.
inline constexpr Backoff::Pace kRequestPace{.first = kSecond, .longest = 5 * kMinute, .factor = 4};
// After a request that hung. Each further try holds up the helper, and so other files' names.
inline constexpr Nanos kPauseAfterHang = 5 * kSecond;

// Whatever answers requests about other processes and their files.
class FileReader {
 public:
  using Done = std::function<void(Reply, Descriptors)>;

  virtual ~FileReader() = default;

  // Never blocks. `done` is called exactly once, later, unless the reader is destroyed first.
  // False if too many requests wait, or this one cannot be served: then it is never called.
  virtual bool ask(Request request, Descriptors descriptors, Done done) = 0;
};

}  // namespace kheat::user
