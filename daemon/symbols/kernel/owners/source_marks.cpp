#include "daemon/symbols/kernel/owners/source_marks.h"

#include <array>
#include <utility>

#include "daemon/base/byte_reader.h"
#include "daemon/symbols/kernel/owners/source_owners.h"

namespace kheat {
namespace {

constexpr std::size_t kLargestBugTable = 8U << 20U;
constexpr std::size_t kLongestSourcePath = 256;
// Every kernel has a BUG() here. What comes before it in its path is the top of the source tree.
constexpr std::string_view kEverPresentFile = "kernel/exit.c";

// A struct bug_entry starts with the address of the code.
struct BugLayout {
  enum class Base : std::uint8_t { field, entry, none };  // what an address is relative to

  std::size_t size;
  std::size_t file_at;
  Base base;

  std::uint64_t address_in(std::string_view table, std::uint64_t table_start, std::size_t entry,
                           std::size_t field) const {
    ByteReader reader(table, entry + field);
    if (base == Base::none) return reader.read<std::uint64_t>();
    return table_start + entry + (base == Base::field ? field : 0) +
           static_cast<std::uint64_t>(std::int64_t{reader.read<std::int32_t>()});
  }
};

constexpr auto kBugLayouts = std::to_array<BugLayout>({
    {12, 4, BugLayout::Base::field},
    {16, 8, BugLayout::Base::field},  // the newest kernels put a format string before the file
    {12, 4, BugLayout::Base::entry},  // the oldest
    {24, 8, BugLayout::Base::none},
});

using OffsetsByFile = std::map<std::uint64_t, std::vector<std::uint32_t>>;

// By the address of the file's name. Empty if most entries make no sense in this layout.
OffsetsByFile bugs_in(std::string_view table, const BugLayout& bug, const CoreLayout& layout) {
  if (table.size() % bug.size != 0) return {};
  OffsetsByFile offsets;
  std::size_t sound = 0;
  for (std::size_t at = 0; at < table.size(); at += bug.size) {
    const std::uint64_t code = bug.address_in(table, layout.bugs_start, at, 0);
    const std::uint64_t file = bug.address_in(table, layout.bugs_start, at, bug.file_at);
    // Strings lie between the text and the table. Init text, which is gone, has entries too.
    if (code < layout.text_start || code >= layout.text_end || file < layout.text_end ||
        file >= layout.bugs_start) {
      continue;
    }
    offsets[file].push_back(static_cast<std::uint32_t>(code - layout.text_start));
    ++sound;
  }
  if (2 * sound <= table.size() / bug.size) return {};
  return offsets;
}

bool add_named_bugs(const OffsetsByFile& bugs, const ReadKernelMemory& read, SourceMarks& marks) {
  std::vector<std::pair<std::string, const std::vector<std::uint32_t>*>> named;
  std::optional<std::string> top;
  for (const auto& [address, offsets] : bugs) {
    const std::string bytes = read(address, kLongestSourcePath).value_or("");
    const std::string_view path = ByteReader(bytes).text();
    // A header's code is inlined into files all over the kernel.
    if (!path.ends_with(".c")) continue;
    named.emplace_back(path, &offsets);
    if (path.ends_with(kEverPresentFile)) {
      top = path.substr(0, path.size() - kEverPresentFile.size());
    }
  }
  if (!top) return false;
  for (const auto& [path, offsets] : named) {
    if (!path.starts_with(*top)) continue;
    auto& known = marks.files[plain_source_path(path.substr(top->size()))].offsets;
    known.insert(known.end(), offsets->begin(), offsets->end());
  }
  return true;
}

}  // namespace

BugTable add_bug_marks(const CoreLayout& layout, const ReadKernelMemory& read, SourceMarks& marks) {
  const std::uint64_t size = layout.bugs_end - layout.bugs_start;
  if (layout.bugs_start == 0 || size == 0 || size > kLargestBugTable) return BugTable::not_listed;
  const auto table = read(layout.bugs_start, size);
  if (!table) return BugTable::unreadable;
  for (const BugLayout& bug : kBugLayouts) {
    if (add_named_bugs(bugs_in(*table, bug, layout), read, marks)) return BugTable::read;
  }
  return BugTable::without_files;
}

void add_debug_mark(std::string_view line, const std::function<bool(std::string_view)>& is_loaded,
                    SourceMarks& marks) {
  // fs/fuse/virtio_fs.c:1012 [virtiofs]virtio_fs_probe =_ "format"
  const std::size_t colon = line.find(".c:");
  const std::size_t open = line.find(" [");
  const std::size_t close = line.find(']');
  const std::size_t end = line.find(" =");
  if (colon >= open || open >= close || close >= end || end == std::string_view::npos) return;
  const std::string_view module = line.substr(open + 2, close - open - 2);
  if (line.starts_with('/') || is_loaded(module)) return;
  SourceMarks::File& file = marks.files[plain_source_path(line.substr(0, colon + 2))];
  file.module = module;
  const std::string_view function = line.substr(close + 1, end - close - 1);
  if (file.functions.empty() || file.functions.back() != function) {
    file.functions.emplace_back(function);
  }
}

}  // namespace kheat
