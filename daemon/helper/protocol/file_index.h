#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/helper/protocol/scripts.h"

// The index of an ELF file: all that the daemon needs of it, in a form that is read in place.
namespace kheat::user {

// Executable bytes of the file, and the address that the file gives them.
struct CodeSegment {
  std::uint64_t file_offset = 0;
  std::uint64_t size = 0;
  std::uint64_t address = 0;

  bool operator==(const CodeSegment&) const = default;
};

// Sorted and disjoint.
struct IndexedFunction {
  std::uint64_t start = 0;
  std::uint32_t size = 0;
  std::uint32_t name = 0;  // where its NUL-terminated name starts; 0 if it has none
};

struct IndexParts {
  std::string build_id;  // hex
  std::vector<CodeSegment> segments;
  std::vector<IndexedFunction> functions;
  std::string names = std::string(1, '\0');
  std::string unwind_table;  // see bpf/unwind/table_format.h
  std::uint64_t unwind_rows = 0;
  RuntimeFile runtime;
};

// Rises whenever the same file would give a different index, so that cached ones are not used.
inline constexpr std::uint64_t kIndexVersion = 8;

// Throws Error.
void write_index(int fd, const IndexParts& parts);

// Reads an index in place. The bytes are not trusted: whatever they hold, no read leaves them.
class FileIndex {
 public:
  // The bytes are aligned to 8 and outlive the index. Throws Error if they are not an index.
  explicit FileIndex(std::string_view bytes);

  // Reads every byte, to tell whether a stored index has been damaged.
  bool checksum_matches() const;

  std::string_view build_id() const { return build_id_; }
  std::span<const CodeSegment> segments() const;
  std::optional<std::uint64_t> address_of(std::uint64_t file_offset) const;
  // Null if no function covers the address. O(log n).
  const IndexedFunction* function_at(std::uint64_t address) const;
  std::string_view name_of(const IndexedFunction& function) const;
  std::string_view unwind_table() const { return unwind_table_; }
  std::uint64_t unwind_rows() const { return unwind_rows_; }
  bool has_runtime() const { return !runtime_.empty(); }
  RuntimeFile runtime() const;

 private:
  std::uint64_t checksum_ = 0;
  std::uint64_t unwind_rows_ = 0;
  std::string_view segments_, functions_, unwind_table_, build_id_, names_, runtime_;
};

}  // namespace kheat::user
