#include "daemon/helper/parse/elf/copied_text.h"

#include <unistd.h>

#include <algorithm>
#include <array>

namespace kheat::user {
namespace {

constexpr std::uint64_t kComparedPiece = 4096;
constexpr std::uint64_t kMostComparedPieces = 256;
// Breakpoints and patches change a few bytes of a true copy.
constexpr std::uint64_t kBytesForEachChange = 200;

bool is_copy_of(std::string_view text, int memory, std::uint64_t address) {
  const std::uint64_t stride = std::max(kComparedPiece, text.size() / kMostComparedPieces);
  std::array<char, kComparedPiece> copied{};
  for (std::uint64_t at = 0; at < text.size(); at += stride) {
    const std::string_view original = text.substr(at, kComparedPiece);
    if (::pread(memory, copied.data(), original.size(), static_cast<off_t>(address + at)) !=
        static_cast<ssize_t>(original.size())) {
      return false;
    }
    std::uint64_t changed = 0;
    for (std::size_t i = 0; i < original.size(); ++i) changed += original[i] != copied[i] ? 1 : 0;
    if (changed * kBytesForEachChange > original.size()) return false;
  }
  return true;
}

}  // namespace

std::optional<std::uint64_t> offset_of_copy(const ElfFile& program, int memory,
                                            const TextCopy& copy) {
  std::optional<std::uint64_t> found;
  for (const CodeSegment& segment : program.code_segments()) {
    const std::uint64_t loaded =
        copy.text_start + (segment.address - program.code_segments().front().address);
    const std::uint64_t from = std::max(copy.start, loaded);
    const std::uint64_t to = std::min(copy.end, loaded + segment.size);
    if (from >= to) continue;
    const std::uint64_t offset = segment.file_offset + (copy.start - loaded);
    const std::string_view text = program.bytes_at(segment.address + (from - loaded));
    if (found.value_or(offset) != offset || text.empty() ||
        !is_copy_of(text.substr(0, to - from), memory, from)) {
      return std::nullopt;
    }
    found = offset;
  }
  return found;
}

}  // namespace kheat::user
