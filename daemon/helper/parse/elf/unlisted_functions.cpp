#include "daemon/helper/parse/elf/unlisted_functions.h"

#include <elf.h>

#include <algorithm>

namespace kheat::user {
namespace {

// Searching so much takes a few seconds, of the 20 that a file has. A file with more, such as
// Chromium, is not searched: all of it would wait that long for the sake of a part.
constexpr std::uint64_t kMostSearchedBytes = 32U << 20U;

struct CodeRange {
  std::uint64_t start = 0;
  std::uint64_t end = 0;
};

// A segment may hold constants too, so sections are better where there are some.
std::vector<CodeRange> ranges_of_code(const ElfFile& file) {
  std::vector<CodeRange> ranges;
  for (const ElfSection& section : file.sections()) {
    if ((section.flags & SHF_EXECINSTR) == 0 || section.name.starts_with(".plt")) continue;
    ranges.push_back({section.address, section.address + section.size});
  }
  for (const CodeSegment& code : file.code_segments()) {
    if (file.sections().empty()) ranges.push_back({code.address, code.address + code.size});
  }
  std::ranges::sort(ranges, {}, &CodeRange::start);
  return ranges;
}

// What is left of the ranges without those that are covered. Both lists are in order.
std::vector<CodeRange> uncovered(const std::vector<CodeRange>& ranges,
                                 const std::vector<CodeRange>& covered) {
  std::vector<CodeRange> left;
  auto next = covered.begin();
  std::uint64_t from = 0;
  const auto add = [&](std::uint64_t end) {
    if (from < end) left.push_back({from, end});
  };
  for (const CodeRange& range : ranges) {
    from = std::max(from, range.start);
    for (; next != covered.end() && next->start < range.end; ++next) {
      add(next->start);
      from = std::max(from, next->end);
    }
    add(range.end);
    from = std::max(from, range.end);
  }
  return left;
}

std::string_view code_in(const ElfFile& file, const CodeRange& range) {
  return file.bytes_at(range.start).substr(0, range.end - range.start);
}

}  // namespace

void add_unlisted_functions(const ElfFile& file, const std::vector<FrameEntry>& entries,
                            std::vector<CodeSymbol>& functions) {
  if (!file.is_native()) return;
  std::vector<CodeRange> described;
  described.reserve(entries.size());
  for (const FrameEntry& entry : entries) described.push_back({entry.start, entry.end});
  const std::vector<CodeRange> undescribed = uncovered(ranges_of_code(file), described);
  std::uint64_t bytes = 0;
  for (const CodeRange& range : undescribed) bytes += range.end - range.start;
  if (bytes > kMostSearchedBytes) return;
  std::vector<std::uint64_t> starts;
  for (const CodeRange& range : undescribed) {
    append_call_targets(code_in(file, range), range.start, starts);
  }
  std::vector<CodeRange> listed;
  for (const CodeSymbol& function : functions) {
    if (function.size > 1 || function.is_label) {
      listed.push_back({function.start, function.start + function.size});
    } else {
      starts.push_back(function.start);
    }
  }
  std::ranges::sort(starts);

  std::vector<CodeSymbol> found;
  for (const CodeRange& gap : uncovered(undescribed, listed)) {
    for (std::uint64_t from = gap.start; from < gap.end;) {
      const auto next = std::ranges::upper_bound(starts, from);
      const std::uint64_t to = next != starts.end() ? std::min(*next, gap.end) : gap.end;
      const bool starts_function = next != starts.begin() && *(next - 1) == from;
      append_traced_functions(code_in(file, {from, to}), from, starts_function, found);
      from = to;
    }
  }

  const auto known = static_cast<std::ptrdiff_t>(functions.size());
  for (const CodeSymbol& function : found) {
    const auto end = functions.begin() + known;
    const auto same =
        std::ranges::lower_bound(functions.begin(), end, function.start, {}, &CodeSymbol::start);
    if (same != end && same->start == function.start) {
      same->size = function.size;
    } else {
      functions.push_back(function);
    }
  }
  std::inplace_merge(functions.begin(), functions.begin() + known, functions.end(),
                     [](const CodeSymbol& a, const CodeSymbol& b) { return a.start < b.start; });
}

}  // namespace kheat::user
