#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "daemon/helper/parse/runtimes/process_memory.h"

namespace kheat::user::v8 {

// A word of the heap: a pointer to an object, or a small integer.
using Tagged = std::uint64_t;

constexpr Tagged kWeakBit = 2;

// One pass over objects that the garbage collector may move at any moment. It remembers each
// pointer that it follows. If the first object is alive and none of those pointers has changed by
// the end, then all that was read in between belongs to it. Methods throw BadMemory.
class Heap {
 public:
  explicit Heap(const ProcessMemory& memory) : memory_(memory) {}

  const ProcessMemory& memory() const { return memory_; }

  Tagged field(Tagged object, std::uint64_t offset);
  // A field that holds a small integer.
  std::int32_t integer(Tagged object, std::uint64_t offset) const;
  // The number of elements in an array.
  std::uint32_t length(Tagged array) const;

  // A number that no type has, if it is not an object.
  std::uint32_t type_of(Tagged value);
  Tagged expect(Tagged value, std::uint16_t type);
  bool is_string(Tagged value);

  // The content of an array of bytes of this type.
  std::string bytes(Tagged array, std::uint16_t type);
  std::uint32_t string_length(Tagged string) const;
  std::u16string characters(Tagged string, std::uint32_t from, std::uint32_t to);
  // The start of a string, as UTF-8. Empty for any other value.
  std::string text(Tagged value);

  void expect_unchanged() const;

 private:
  const ProcessMemory& memory_;
  std::vector<std::pair<std::uint64_t, Tagged>> followed_;
};

}  // namespace kheat::user::v8
