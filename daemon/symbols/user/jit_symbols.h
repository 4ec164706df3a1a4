#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "daemon/helper/protocol/messages.h"

namespace kheat::user {

// One process's perf map, as far as it has been read.
class JitSymbols {
 public:
  struct Symbol {
    std::uint64_t start = 0;
    std::uint64_t size = 0;
    std::string name;
    MonoTime since{};  // other code may have been there before this
  };

  // Later entries replace those that they overlap. An entry that would make the piece add more than
  // `room` bytes is left out, but still removes what it overlaps. Returns how many were left out.
  std::size_t add(PerfMapRead piece, std::size_t room);

  // The symbol that has been at the address from this time on; null if there is none. A perf map
  // has no times, so samples taken around a replacement get neither name.
  const Symbol* find(std::uint64_t address, MonoTime from) const;

  std::size_t bytes() const { return bytes_; }

 private:
  std::map<std::uint64_t, Symbol> by_end_;
  std::size_t bytes_ = 0;
};

}  // namespace kheat::user
