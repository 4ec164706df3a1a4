#include "daemon/helper/parse/runtimes/v8/script_lines.h"

#include <algorithm>

#include "daemon/base/byte_reader.h"
#include "daemon/helper/parse/runtimes/runtime.h"

namespace kheat::user::v8 {
namespace {

constexpr std::size_t kFewestSavedBlocks = 8;
constexpr std::size_t kMostSavedBytes = kLargestRuntimeState * 3 / 4;

}  // namespace

std::vector<std::uint32_t> ScriptLines::breaks_in(std::uint32_t block) const {
  const std::uint32_t from = block * kBlockSize;
  // One character more tells whether a carriage return at the end stands alone.
  const std::u16string text = read_(from, std::min(size_, from + kBlockSize + 1));
  std::vector<std::uint32_t> breaks;
  for (std::uint32_t at = 0; at < std::min<std::size_t>(text.size(), kBlockSize); ++at) {
    const char16_t each = text[at];
    if (each == u'\n' || each == u'\u2028' || each == u'\u2029' ||
        (each == u'\r' && text[at + 1] != u'\n')) {
      breaks.push_back(from + at);
    }
  }
  return breaks;
}

std::uint32_t ScriptLines::line_at(std::uint32_t position) {
  const std::uint32_t block = std::min(position, size_) / kBlockSize;
  while (counts_.size() < block) {
    const std::size_t more = breaks_in(static_cast<std::uint32_t>(counts_.size())).size();
    counts_.push_back((counts_.empty() ? 0 : counts_.back()) + static_cast<std::uint32_t>(more));
  }
  if (!breaks_.contains(block)) breaks_.emplace(block, breaks_in(block));
  const std::vector<std::uint32_t>& breaks = breaks_.at(block);
  const auto before = std::lower_bound(breaks.begin(), breaks.end(), position) - breaks.begin();
  return (block == 0 ? 0 : counts_[block - 1]) + static_cast<std::uint32_t>(before);
}

LineCounts::LineCounts(std::string_view saved) {
  for (ByteReader rest(saved); !rest.done();) {
    const auto key = rest.read<std::uint64_t>();
    ByteReader counts(rest.take(std::uint64_t{rest.read<std::uint32_t>()} * sizeof(std::uint32_t)));
    while (!counts.done()) scripts_[key].counts.push_back(counts.read<std::uint32_t>());
  }
}

ScriptLines::Counts& LineCounts::of(std::uint64_t script_key) {
  Entry& entry = scripts_[script_key];
  entry.is_used = true;
  return entry.counts;
}

std::string LineCounts::saved() const {
  std::string saved;
  for (const bool used : {true, false}) {
    for (const auto& [key, entry] : scripts_) {
      if (entry.is_used != used || entry.counts.size() < kFewestSavedBlocks) continue;
      std::string bytes = bytes_of_struct(key);
      bytes += bytes_of_struct(static_cast<std::uint32_t>(entry.counts.size()));
      for (const std::uint32_t count : entry.counts) bytes += bytes_of_struct(count);
      if (saved.size() + bytes.size() <= kMostSavedBytes) saved += bytes;
    }
  }
  return saved;
}

}  // namespace kheat::user::v8
