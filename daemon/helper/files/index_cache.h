#pragma once

#include <cstdint>
#include <string>

#include "common/unique_fd.h"
#include "daemon/helper/protocol/messages.h"

namespace kheat::user {

// Indexes on disk, so that they outlast the daemon and their pages can be reclaimed. Several
// processes may use one folder at once. Failures only cost the caching.
class IndexCache {
 public:
  static constexpr std::uint64_t kDefaultBytes = 256U << 20U;

  // An empty folder name caches nothing.
  explicit IndexCache(std::string folder, std::uint64_t most_bytes = kDefaultBytes)
      : folder_(std::move(folder)), most_bytes_(most_bytes) {}

  // None if it is absent or damaged.
  UniqueFd find(const ContentKey& key) const;

  struct Stored {
    UniqueFd index;  // the stored copy, or else the one that was given
    bool is_copy = false;
    int error = 0;  // the errno, if it was worth storing and could not be
  };

  // Evicts the least recently used indexes to make room.
  Stored store(const ContentKey& key, UniqueFd index) const;

 private:
  std::string path_of(const ContentKey& key) const;
  // Returns the folder's size with those bytes added.
  std::uint64_t make_room(std::uint64_t bytes) const;

  std::string folder_;
  std::uint64_t most_bytes_;
};

}  // namespace kheat::user
