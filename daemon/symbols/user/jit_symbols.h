#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "daemon/helper/protocol/messages.h"

namespace kheat::user {

// One process's perf map, as far as it has been read. A map that is too large to hold keeps the
// entries that samples have asked for, and then the newest.
class JitSymbols {
 public:
  struct Symbol {
    std::uint64_t start = 0;
    std::uint64_t size = 0;
    std::string name;
    MonoTime since{};          // other code may have been there before this
    std::uint64_t number = 0;  // counts entries in the order in which they were read
    bool is_sampled = false;
  };

  // Later entries replace those that they overlap. Entries are dropped so that the piece adds no
  // more than `room` bytes. Returns how many.
  std::size_t add(PerfMapRead piece, std::size_t room);

  // The map will be read again from its start, and what is held counts only if it comes again.
  // Other entries hold from `written` on.
  void restart(MonoTime written);

  // The symbol that has been at the address from this time on; null if there is none. A perf map
  // has no times, so samples taken around a replacement get neither name.
  const Symbol* find(std::uint64_t address, MonoTime from);

  bool empty() const { return by_end_.empty() && !is_partial_; }
  bool is_partial() const { return is_partial_; }
  // Whether reading the map again might name an address that find() could not.
  bool has_new_misses() const { return has_new_misses_; }
  std::size_t bytes() const { return bytes_; }

 private:
  std::size_t shrink_to(std::size_t bytes);
  void drop_invalid();

  std::map<std::uint64_t, Symbol> by_end_;
  std::set<std::uint64_t> missed_;
  std::size_t bytes_ = 0;
  std::uint64_t next_number_ = 0;
  std::uint64_t first_valid_ = 0;  // the number of the first entry since the last restart
  MonoTime restarted_{};
  bool holds_invalid_ = false;
  bool is_partial_ = false;
  bool has_new_misses_ = false;
};

}  // namespace kheat::user
