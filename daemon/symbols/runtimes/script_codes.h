#pragma once

#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "daemon/helper/protocol/scripts.h"

namespace kheat::user {

// A ScriptCode that has been checked, and that shares its functions with others.
struct KnownCode {
  struct Line {
    const ScriptFunction* function = nullptr;
    std::uint32_t line = 0;
  };
  using Lines = boost::container::small_vector<Line, 4>;

  // What runs at a position: the innermost inlined function first. Empty if that is not known.
  Lines at(std::uint32_t position) const;

  bool operator==(const KnownCode&) const = default;

  std::vector<std::shared_ptr<const ScriptFunction>> functions;
  std::vector<ScriptPlace> places;
  std::vector<ScriptSpan> spans;
};

// Holds one copy of each function and of each code. A compiler inlines a function in many places,
// and the workers of a service all run the same code. One thread at a time.
class ScriptCodes {
 public:
  // Null if the code is empty or unsound: it comes from a parser that a process may have subverted.
  std::shared_ptr<const KnownCode> intern(ScriptCode code);

  // Drops what nobody else holds. It visits everything.
  void sweep();

  std::size_t bytes() const { return bytes_; }

 private:
  template <typename Value>
  using ByHash = std::unordered_multimap<std::uint64_t, std::shared_ptr<const Value>>;

  template <typename Value>
  std::shared_ptr<const Value> share(ByHash<Value>& known, Value value);

  ByHash<ScriptFunction> functions_;
  ByHash<KnownCode> codes_;
  std::size_t bytes_ = 0;
};

}  // namespace kheat::user
