#pragma once

#include <cstdint>
#include <functional>

#include "daemon/symbols/user/channel.h"
#include "daemon/symbols/user/messages.h"

namespace kheat::user {

// Whatever answers requests about other processes and their files.
class FileReader {
 public:
  using Done = std::function<void(Reply, Descriptors)>;

  virtual ~FileReader() = default;

  // Never blocks. `done` is called exactly once, later, unless the reader is destroyed first.
  // False if too many requests wait: then it is never called.
  virtual bool ask(Request request, Descriptors descriptors, Done done) = 0;
};

}  // namespace kheat::user
