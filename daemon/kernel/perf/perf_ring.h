#pragma once

#include <linux/perf_event.h>

#include <cstddef>
#include <functional>
#include <string_view>

#include "common/unique_fd.h"

namespace kheat {

// A perf event with its ring of records. One thread at a time.
class PerfRing {
 public:
  using Visit = std::function<void(const perf_event_header& header, std::string_view body)>;

  // `bytes` is a power of two, and a page at least. Throws Error.
  PerfRing(UniqueFd event, std::size_t bytes);
  PerfRing(const PerfRing&) = delete;
  PerfRing& operator=(const PerfRing&) = delete;
  ~PerfRing();

  int fd() const { return event_.get(); }
  std::size_t capacity() const { return bytes_; }

  // Visits every record that has come, and frees its room. Returns at least the most bytes that
  // the ring has held since the last call. No system call.
  std::size_t drain(const Visit& visit);

 private:
  UniqueFd event_;
  std::size_t bytes_;
  void* memory_;
};

}  // namespace kheat
