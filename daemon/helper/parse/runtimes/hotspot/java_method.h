#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/helper/protocol/scripts.h"

namespace kheat::user {

// HotSpot's CompressedReadStream. Methods throw BadMemory at the end of the bytes.
class VmStream {
 public:
  // From Java 21 on, no byte of a number is 0.
  VmStream(std::string_view bytes, unsigned version)
      : bytes_(bytes), excluded_(version >= 21 ? 1 : 0) {}

  std::uint8_t byte();
  std::uint32_t number();
  std::int32_t signed_number();

 private:
  std::string_view bytes_;
  std::uint32_t excluded_;
};

// A line holds from this offset in the bytecode up to the next entry.
struct JavaLine {
  std::uint32_t from = 0;
  std::uint32_t line = 0;

  bool operator==(const JavaLine&) const = default;
};

// Decodes a method's table of lines, and sorts it. Throws BadMemory.
std::vector<JavaLine> java_lines(VmStream table);

// "java/util/Map$Entry" and "getKey" give "java.util.Map$Entry.getKey". A hidden class loses the
// address at the end of its name, which differs from run to run.
std::string java_function_name(std::string_view holder, std::string_view method);

struct JavaMethod {
  ScriptFunction function;
  std::vector<JavaLine> lines;

  // 0 if it is not known.
  std::uint32_t line_at(std::uint32_t offset) const;
  // The line of code whose offset is not known: 0, unless the method has only one.
  std::uint32_t only_line() const;
};

// Positions are offsets in the bytecode.
ScriptCode interpreted_code(const JavaMethod& method);

}  // namespace kheat::user
