#include "daemon/helper/protocol/file_index.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>

#include "common/error.h"
#include "daemon/base/mapped_bytes.h"
#include "daemon/helper/protocol/wire.h"

namespace kheat::user {
namespace {

// Segments, functions, unwind table, build-id, names and runtime: those that need alignment come
// first.
using IndexSections = std::array<std::string_view, 6>;

struct IndexHeader {
  std::uint64_t version = kIndexVersion;
  std::uint64_t checksum = 0;
  std::uint64_t unwind_rows = 0;
  std::array<std::uint64_t, std::tuple_size_v<IndexSections>> sizes{};
};

constexpr std::size_t kMostSegments = 256;
constexpr std::size_t kLongestBuildId = 128;
constexpr std::size_t kLongestIndexedName = 1024;
constexpr std::size_t kLargestRuntime = 65536;

template <typename Item>
std::string_view bytes_of(const std::vector<Item>& items) {
  return {reinterpret_cast<const char*>(items.data()), items.size() * sizeof(Item)};
}

template <typename Item>
std::span<const Item> items_in(std::string_view bytes) {
  return {reinterpret_cast<const Item*>(bytes.data()), bytes.size() / sizeof(Item)};
}

std::uint64_t checksum_of(const IndexSections& sections) {
  std::uint64_t sum = 0;
  for (const std::string_view section : sections) {
    sum = sum * 31 + std::hash<std::string_view>{}(section);
  }
  return sum;
}

}  // namespace

void write_index(int fd, const IndexParts& parts) {
  const std::string runtime = parts.runtime.language != 0 ? to_wire(parts.runtime) : "";
  const IndexSections sections{bytes_of(parts.segments),
                               bytes_of(parts.functions),
                               parts.unwind_table,
                               parts.build_id,
                               parts.names,
                               runtime};
  IndexHeader header{.checksum = checksum_of(sections), .unwind_rows = parts.unwind_rows};
  for (std::size_t i = 0; i < sections.size(); ++i) header.sizes[i] = sections[i].size();
  write_all(fd, {reinterpret_cast<const char*>(&header), sizeof header});
  for (const std::string_view section : sections) write_all(fd, section);
}

FileIndex::FileIndex(std::string_view bytes) {
  const auto require = [](bool sound) {
    if (!sound) throw Error("an index of symbols is damaged");
  };
  IndexHeader header;
  require(bytes.size() >= sizeof header);
  std::memcpy(&header, bytes.data(), sizeof header);
  bytes.remove_prefix(sizeof header);
  require(header.version == kIndexVersion);
  const std::array sections{&segments_, &functions_, &unwind_table_,
                            &build_id_, &names_,     &runtime_};
  for (std::size_t i = 0; i < sections.size(); ++i) {
    require(header.sizes[i] <= bytes.size());
    *sections[i] = bytes.substr(0, header.sizes[i]);
    bytes.remove_prefix(header.sizes[i]);
  }
  require(segments_.size() % sizeof(CodeSegment) == 0 && unwind_table_.size() % 8 == 0);
  require(segments_.size() <= kMostSegments * sizeof(CodeSegment));
  require(build_id_.size() <= kLongestBuildId &&
          build_id_.find_first_not_of("0123456789abcdef") == std::string_view::npos);
  require(runtime_.size() <= kLargestRuntime);
  checksum_ = header.checksum;
  unwind_rows_ = header.unwind_rows;
}

bool FileIndex::checksum_matches() const {
  return checksum_ ==
         checksum_of({segments_, functions_, unwind_table_, build_id_, names_, runtime_});
}

RuntimeFile FileIndex::runtime() const {
  return from_wire<RuntimeFile>(runtime_).value_or(RuntimeFile{});
}

std::span<const CodeSegment> FileIndex::segments() const {
  return items_in<CodeSegment>(segments_);
}

std::optional<std::uint64_t> FileIndex::address_of(std::uint64_t file_offset) const {
  for (const CodeSegment& segment : segments()) {
    const std::uint64_t into = file_offset - segment.file_offset;
    if (into < segment.size) return segment.address + into;
  }
  return std::nullopt;
}

const IndexedFunction* FileIndex::function_at(std::uint64_t address) const {
  const auto functions = items_in<IndexedFunction>(functions_);
  const auto after = std::partition_point(functions.begin(), functions.end(),
                                          [&](const auto& f) { return f.start <= address; });
  if (after == functions.begin()) return nullptr;
  const IndexedFunction& function = *(after - 1);
  return address - function.start < function.size ? &function : nullptr;
}

std::string_view FileIndex::name_of(const IndexedFunction& function) const {
  if (function.name >= names_.size()) return {};
  const std::string_view rest = names_.substr(function.name, kLongestIndexedName);
  return rest.substr(0, rest.find('\0'));
}

}  // namespace kheat::user
