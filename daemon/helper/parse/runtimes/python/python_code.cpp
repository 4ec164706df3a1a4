// Reads code objects.

#include <algorithm>
#include <array>
#include <boost/locale/encoding_utf.hpp>
#include <map>

#include "daemon/base/byte_reader.h"
#include "daemon/helper/parse/runtimes/python/python.h"

namespace kheat::user {
namespace {

constexpr std::uint64_t kLongestPythonText = 65536;

struct PythonText {
  std::string bytes;
  std::size_t width = 1;  // of a character

  bool operator==(const PythonText&) const = default;

  std::uint64_t stamp() const {
    std::array<__u64, PYTHON_STAMPED_WORDS> tail{};
    const std::size_t size = std::min(bytes.size(), sizeof tail);
    std::memcpy(tail.data(), bytes.data() + bytes.size() - size, size);
    return python_text_stamp(tail.data(), bytes.size());
  }

  std::string utf8() const {
    std::u32string characters(bytes.size() / width, 0);
    for (std::size_t i = 0; i < characters.size(); ++i) {
      std::memcpy(&characters[i], &bytes[i * width], width);
    }
    return boost::locale::conv::utf_to_utf<char>(characters);
  }
};

struct PythonCode {
  std::uint64_t stamp = 0;
  std::uint32_t first_line = 0;
  PythonText name, file;
  std::string lines;

  bool operator==(const PythonCode&) const = default;
};

class PythonReader {
 public:
  PythonReader(const PythonBuild& build, const ProcessMemory& memory)
      : layout_(build.layout), minor_(static_cast<unsigned>(build.minor)), memory_(memory) {}

  // An object that is freed keeps its fields while what they point to is reused. The stamp shows
  // whether that has happened to its name or its file, but not to its table of lines.
  ScriptCode operator()(const script_object& object) const {
    const PythonCode code = code_at(object.address);
    expect_in_memory(code.stamp == object.stamp && code == code_at(object.address),
                     "the code object has been replaced");
    ScriptCode script{.functions = {{code.name.utf8(), code.file.utf8(), code.first_line}}};
    std::map<std::uint32_t, std::uint32_t> places;  // by line
    const auto add = [&](std::uint32_t position, std::uint32_t line) {
      const auto [place, is_new] = places.try_emplace(line, script.places.size() + 1);
      if (is_new) script.places.push_back({.line = line});
      script.spans.push_back({position, place->second});
    };
    if (!is_alive(object.address)) {
      add(0, 0);
      return script;
    }
    add(0, code.first_line);
    for (const PythonLine& line : python_lines(minor_, code.lines, code.first_line)) {
      if (line.instruction < SCRIPT_NO_POSITION - 1) add(line.instruction + 1, line.line);
    }
    add(SCRIPT_NO_POSITION, 0);
    return script;
  }

 private:
  // A type's name follows the header of a variable-sized object.
  void expect_type(std::uint64_t object, std::string_view name) const {
    const std::uint64_t type = memory_.word(object + layout_.object_type);
    const std::string found =
        memory_.bytes(memory_.word(type + layout_.text_length + 8), name.size());
    expect_in_memory(found == name, "an object is of another type");
  }

  PythonText text_at(std::uint64_t address) const {
    constexpr unsigned kCompact = 8;
    constexpr unsigned kAscii = 16;
    expect_type(address, "str");
    const auto [length, hash, flags] =
        memory_.read<std::array<std::uint64_t, 3>>(address + layout_.text_length);
    const std::uint64_t state = flags >> layout_.text_kind_shift;
    const std::size_t width = state & 7U;
    expect_in_memory((state & kCompact) != 0 && length <= kLongestPythonText &&
                         (width == 1 || width == 2 || width == 4),
                     "a string is not in its usual form");
    const auto data = (state & kAscii) != 0 ? layout_.text_ascii_data : layout_.text_wide_data;
    return {memory_.bytes(address + data, length * width), width};
  }

  PythonCode code_at(std::uint64_t address) const {
    const std::string header = memory_.bytes(address, layout_.code_bytes);
    const auto word = [&](unsigned offset) { return ByteReader(header, offset).read<__u64>(); };
    const auto number = [&](unsigned offset) { return ByteReader(header, offset).read<__u32>(); };
    const python_code_fields fields{
        .type = word(layout_.object_type),
        .name = word(layout_.code_name),
        .file = word(layout_.code_file),
        .lines = word(layout_.code_lines),
        .first_line = number(layout_.code_first_line),
        .version = layout_.code_version != 0 ? number(layout_.code_version) : 0};
    expect_type(address, "code");
    expect_type(fields.lines, "bytes");
    const std::uint64_t size_at = fields.lines + layout_.text_length;
    PythonCode code{python_code_stamp(&fields), fields.first_line, text_at(fields.name),
                    text_at(fields.file), memory_.bytes(size_at + 16, memory_.word(size_at))};
    code.stamp = mix(mix(code.stamp, code.name.stamp()), code.file.stamp());
    return code;
  }

  bool is_alive(std::uint64_t object) const {
    if (layout_.object_type != 8) {
      // Without the GIL: a count for the owning thread, and one for all others above two flags.
      return memory_.read<std::uint32_t>(object + 12) != 0 || memory_.word(object + 16) >> 2U != 0;
    }
    // The allocator links free blocks by the word that holds the count. A count is small, or
    // very large in an immortal object, which may also have flags at the top.
    const auto [count, rest] = memory_.read<std::array<std::uint32_t, 2>>(object);
    return (rest & 0xffffU) == 0 && count != 0 && (count >> 16U == 0 || count >> 29U != 0);
  }

  python_layout layout_;
  unsigned minor_;
  const ProcessMemory& memory_;
};

}  // namespace

ScriptReader python_reader(std::string_view state, const ProcessMemory& memory) {
  return PythonReader(struct_in<PythonBuild>(state), memory);
}

}  // namespace kheat::user
