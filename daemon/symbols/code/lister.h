#pragma once

#include <functional>
#include <memory>

#include "daemon/symbols/code/listing.h"

namespace kheat::user {
class ChildProcess;
}

namespace kheat::code {

// Has functions disassembled by a child process of its own, which it starts on first use. Neither
// Capstone nor a debug file ever enters the daemon's memory. One thread.
class Lister {
 public:
  // `cancelled` may be empty.
  explicit Lister(std::function<bool()> cancelled);
  ~Lister();

  // Blocks for some tens of milliseconds, and at worst for 40 s. If it fails, the listing has no
  // instructions and its note says why.
  Listing list(const ListingJob& job);

 private:
  std::function<bool()> cancelled_;
  std::unique_ptr<user::ChildProcess> child_;
};

}  // namespace kheat::code
