#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "common/unique_fd.h"

namespace kheat {

// The pages of an SQLite file that SQLite itself refuses, with the changes committed in SQLite's
// WAL (the "-wal" file). It follows none of the file's trees, never writes, and throws nothing:
// what cannot be read is zeros. The layout is that of https://sqlite.org/fileformat2.html.
class DatabasePages {
 public:
  static constexpr std::size_t kPageSize = 4096;

  explicit DatabasePages(const std::string& path);

  // Pages count from 1.
  std::uint32_t count() const { return count_; }
  // Whether the page exists, and is not on the list of free pages.
  bool in_use(std::uint32_t number) const {
    return number >= 1 && number <= count_ && !free_.contains(number);
  }
  std::string read(std::uint32_t number) const;

 private:
  void index_log();
  void list_free_pages();

  UniqueFd file_;
  UniqueFd log_;
  std::uint32_t count_ = 0;
  std::unordered_map<std::uint32_t, std::uint64_t> in_log_;  // the offset of each newest copy
  std::unordered_set<std::uint32_t> free_;
};

// The four bytes at that place, big-endian. An overflow page starts with the next one's number.
std::uint32_t page_number_at(std::string_view page, std::size_t offset);

// Whether the page says that it holds rows of a table.
bool is_table_leaf(std::string_view page);
// Whether it says that it belongs to an index, or only points to other pages.
bool holds_only_keys(std::string_view page);
// Zeroes the parts of a table's leaf that no row uses, where deleted rows linger.
void blank_unused_parts(std::string& leaf);

}  // namespace kheat
