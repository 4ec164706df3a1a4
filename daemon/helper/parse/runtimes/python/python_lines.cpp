// The three formats in which a code object maps instructions to lines.

#include "daemon/base/byte_reader.h"
#include "daemon/helper/parse/runtimes/python/python.h"

namespace kheat::user {
namespace {

void add_python_line(std::vector<PythonLine>& lines, std::uint32_t instruction,
                     std::uint32_t line) {
  if (!lines.empty() && lines.back().instruction == instruction) lines.pop_back();
  if (lines.empty() || lines.back().line != line) lines.push_back({instruction, line});
}

// 3.9: pairs of steps, in bytes and in lines, to where the next line starts.
std::vector<PythonLine> lines_by_start(ByteReader table, std::uint32_t line) {
  std::vector<PythonLine> lines{{0, line}};
  for (std::uint32_t byte = 0; !table.done();) {
    byte += table.read<std::uint8_t>();
    line += table.read<std::int8_t>();
    add_python_line(lines, byte / 2, line);
  }
  return lines;
}

// 3.10: pairs of a range's bytes and of the step to its line.
std::vector<PythonLine> lines_by_range(ByteReader table, std::uint32_t line) {
  constexpr std::int8_t kNoLine = -128;
  std::vector<PythonLine> lines;
  for (std::uint32_t byte = 0; !table.done();) {
    const auto size = table.read<std::uint8_t>();
    const auto step = table.read<std::int8_t>();
    if (step != kNoLine) line += step;
    if (size > 0) add_python_line(lines, byte / 2, step != kNoLine ? line : 0);
    byte += size;
  }
  return lines;
}

// Six bits to a byte, the lowest first. The lowest of all is the sign.
std::uint32_t read_line_step(ByteReader& table) {
  std::uint32_t value = 0;
  for (unsigned shift = 0; shift < 32; shift += 6) {
    const auto byte = table.read<std::uint8_t>();
    value |= (byte & 63U) << shift;
    if ((byte & 64U) == 0) break;
  }
  return (value & 1U) != 0 ? -(value >> 1U) : value >> 1U;
}

// From 3.11: only an entry's first byte has its top bit set. It holds the entry's form, and the
// number of its instructions.
std::vector<PythonLine> lines_by_location(ByteReader table, std::uint32_t line) {
  constexpr unsigned kFirstStepForm = 10;  // this and the next two step by 0, 1 and 2 lines
  constexpr unsigned kFirstLongForm = 13;
  constexpr unsigned kNoLocation = 15;
  std::vector<PythonLine> lines;
  for (std::uint32_t instruction = 0; !table.done();) {
    const auto head = table.read<std::uint8_t>();
    if ((head & 128U) == 0) continue;
    const unsigned form = head >> 3U & 15U;
    if (form >= kFirstStepForm && form != kNoLocation) {
      line += form >= kFirstLongForm ? read_line_step(table) : form - kFirstStepForm;
    }
    add_python_line(lines, instruction, form != kNoLocation ? line : 0);
    instruction += (head & 7U) + 1;
  }
  return lines;
}

}  // namespace

std::vector<PythonLine> python_lines(unsigned minor, std::string_view table,
                                     std::uint32_t first_line) {
  if (minor == 9) return lines_by_start(ByteReader(table), first_line);
  if (minor == 10) return lines_by_range(ByteReader(table), first_line);
  return lines_by_location(ByteReader(table), first_line);
}

}  // namespace kheat::user
